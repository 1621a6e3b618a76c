// Package vfs is the interface through which the spool and the directory store use
// a file system.
//
// [OS] is the real one. It can bypass the page cache, so that writing a large shard
// does not push the trainer's data out of memory. Tests use internal/testkit/memfs
// in its place, which can fail any operation, or cut the power after it.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// FS is a file system. Errors match fs.ErrNotExist, fs.ErrExist and
// fs.ErrPermission as the os package's do, and also [ErrNotDir] and tier.ErrNoSpace.
//
// A change to a directory survives a power cut only after SyncDir on it.
type FS interface {
	Open(path string, mode Mode) (File, error)
	Mkdir(path string) error
	// Rename replaces newPath if it exists, except on Windows while that is open. Of two
	// renames of one name, only one succeeds.
	Rename(oldPath, newPath string) error
	// Link fails if newPath exists.
	Link(oldPath, newPath string) error
	// SameFile reports whether two paths are links to one file. It reports false
	// if it cannot tell.
	SameFile(a, b string) bool
	// Remove deletes a file or an empty directory. On a directory that is not
	// empty, the error matches fs.ErrExist.
	Remove(path string) error
	ReadDir(path string) ([]fs.DirEntry, error)
	SyncDir(path string) error
}

// Mode says how to open a file. The zero Mode reads an existing one.
type Mode uint8

// The flags of a Mode.
const (
	Write     Mode = 1 << iota // read and write; never truncates
	Create                     // make the file if it is missing
	Exclusive                  // with Create, fail if it exists
	Uncached                   // keep bulk transfers out of the page cache
)

// Align is the multiple of address, offset and length at which an Uncached
// file transfers straight between memory and the device.
const Align = 4096

// File is an open file, safe for concurrent use. Writes survive a power cut
// only after Sync.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// ID returns a comparable value that no other file has or has had, or nil if there is
	// none. It may change when the file or its links do.
	ID() any
	Truncate(size int64) error
	// Reserve allocates the first size bytes where the file system can, so that
	// a full disk shows early. It may grow the file.
	Reserve(size int64) error
	// Sync must not be tried again after it fails: the data may be gone.
	Sync() error
	// TryLock takes an advisory lock on a range against other opens of the
	// file, and reports false if one of them holds any of it. It only saves
	// duplicate work: where there are no such locks, it always succeeds.
	TryLock(off, n int64) (unlock func(), ok bool)
}

// MkdirAll makes a directory and its missing parents, durably.
func MkdirAll(fsys FS, path string) error {
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	// Whoever made an ancestor may not have synced it yet.
	if err := MkdirAll(fsys, parent); err != nil {
		return err
	}
	err := fsys.Mkdir(path)
	if errors.Is(err, fs.ErrExist) {
		_ = fsys.SyncDir(parent) // it may be somebody else's, or on a read-only mount
		return nil
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}

// IsDirect reports whether f gains from transfers that are multiples of Align.
func IsDirect(f File) bool {
	file, ok := f.(*osFile)
	return ok && file.direct != nil
}

// IsLocal reports whether a path is known to be on one of this host's own disks.
func IsLocal(fsys FS, path string) bool {
	_, isOS := fsys.(OS)
	return isOS && onLocalDisk(path)
}
