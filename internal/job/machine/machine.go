// Package machine lets package checkpointtest stand in for the machine that a rank runs on.
// The stand-in travels with the store and with the context, which a trainer has to pass on
// anyway, so the trainer needs no change to be tested. Either is enough.
package machine

import (
	"context"
	"os"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/tier"
)

// Fake is a machine in memory. A job on one catches no real signal, and asks for no eviction notice.
type Fake struct {
	Disk   vfs.FS
	Listen func() peer.Port
	Getenv func(name string) string
	Notify func(chan<- os.Signal, ...os.Signal) // like that of package signal
	// Joined is given the Abort method of each job that has joined.
	Joined func(abort func())
}

// Store is a store as one fake machine reaches it.
type Store interface {
	tier.Store
	Machine() *Fake
}

type contextKey struct{}

// With returns a context that is on a fake machine.
func With(ctx context.Context, fake *Fake) context.Context {
	return context.WithValue(ctx, contextKey{}, fake)
}

// Of returns the fake machine that a call is made on, or nil for the real one.
func Of(ctx context.Context, store tier.Store) *Fake {
	if s, ok := store.(Store); ok {
		return s.Machine()
	}
	fake, _ := ctx.Value(contextKey{}).(*Fake)
	return fake
}
