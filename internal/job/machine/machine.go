// Package machine lets package checkpointtest stand in for the machine that a rank runs on.
// The stand-in travels with the store, which a trainer has to pass on anyway, so the trainer
// needs no change to be tested.
package machine

import (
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

// Of returns the fake machine from which a store is reached, or nil for the real one.
func Of(store tier.Store) *Fake {
	if s, ok := store.(Store); ok {
		return s.Machine()
	}
	return nil
}
