// Package tier defines the durable storage that holds a run's checkpoints.
//
// A [Store] holds two kinds of thing. An object is created once and never changes:
// shards and manifests are objects. A record is small, and is replaced only if it
// is still at the version that the writer read: a run's catalog is a record. Ranks
// need nothing more from a store in order to agree with each other.
//
// Package [github.com/cairnckpt/cairn/tier/open] turns a URL or a path into a
// [Store]. The drivers are [github.com/cairnckpt/cairn/tier/dir],
// [github.com/cairnckpt/cairn/tier/azure] and [github.com/cairnckpt/cairn/tier/s3].
// Test a new driver with [github.com/cairnckpt/cairn/tier/tiertest].
package tier

import (
	"context"
	"io"
	"iter"
	"time"
)

// Store holds named objects. Its methods are safe for concurrent use, from any
// number of processes.
//
// A name is a slash-separated relative path that passes [CheckName]. An object
// is either immutable (Create, Read) or a small mutable record (Swap, Load);
// the two families of calls are never mixed on one name.
//
// A write that returned an error may still have landed, or may land later.
type Store interface {
	// Create stores the concatenation of parts, atomically and durably. It
	// never replaces an object: if name is taken, the error is [ErrExists].
	// If parts yields an error, nothing is published and Create returns it.
	//
	// Create uses each part's buffer until it calls the part's Release, which
	// it does for every part it was given before it returns. It may hold one
	// part while it asks for the next, so the producer needs at least two
	// buffers. Calling Create again after a failure reuses what it can.
	Create(ctx context.Context, name string, parts iter.Seq2[Part, error]) error

	// Read returns n bytes from offset off, or all the rest if n is negative.
	// The reader returns io.EOF early only if the object ends there: a broken
	// transfer is some other error.
	Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error)

	// List yields the immutable objects and the directories directly below
	// dir ("" is the root), in no order. It may yield mutable records and
	// empty directories too. A missing directory is empty. Listing does not
	// count as an access to the objects.
	List(ctx context.Context, dir string) iter.Seq2[Info, error]

	// Remove deletes the named objects, records and empty directories, in no
	// order. Missing names and directories that are not empty are no error. It
	// carries on past failures and returns them joined.
	Remove(ctx context.Context, names ...string) error

	// Load returns a record and its version. If the version is still have, the
	// data is nil.
	Load(ctx context.Context, name string, have Version) ([]byte, Version, error)

	// Swap replaces a record, atomically and durably, if its version is old;
	// the zero Version means that it must not exist. Otherwise the error is
	// [ErrConflict].
	Swap(ctx context.Context, name string, old Version, data []byte) (Version, error)

	// String says where the store is. It never shows a credential.
	String() string

	// Close frees idle connections. It loses nothing, and is optional in a
	// program that is about to exit.
	Close() error
}

// Version identifies one state of a mutable record. It is opaque, and is never
// reused for that name.
type Version string

// Info describes one entry of a listing.
type Info struct {
	Name        string // the last element of the path
	Dir         bool   // if set, the fields below are zero
	Size        int64
	Modified    time.Time
	Accessed    time.Time // zero where the store does not track reads
	Class       Class     // empty where the store has no access tiers, unless the object is archived
	Rehydrating bool      // on its way out of the archive
}

// Part is a range of an object's bytes on its way into a store. Drivers send a
// part as one request where they can, so parts of a few MiB work best.
type Part struct {
	Data []byte
	Done func() // optional; tells the producer that it may reuse Data
}

// Release hands Data back to the producer. A driver calls it exactly once.
func (p Part) Release() {
	if p.Done != nil {
		p.Done()
	}
}

// Bytes presents data as the only part of an object.
func Bytes(data []byte) iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) { yield(Part{Data: data}, nil) }
}
