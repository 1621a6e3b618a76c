// Package spool keeps shards on a node's own disk. A file there is either
// waiting to be drained or a cache: losing it never loses a committed
// checkpoint. Any number of ranks, runs and copies of runs may share a spool:
//
//	<run>.<launch>.<store>/<id>.rank-N.shard  a whole shard; it gets this name after fsync
//	<run>.<launch>.<store>/<id>.rank-N.tmp    one being written
//	<run>.<launch>.<store>/floor-<id>/        the highest floor that the launch has seen
//	<run>/<id>.rank-N.cache                   chunks of a stored shard that were downloaded
//	<run>/<id>.rank-N.shard                   a shard that the first release wrote
//
// A copy of a store has the same run and gives out the same ids, so a shard is
// salvaged only by the line of the launch that wrote it, and is deleted only by a
// job on the same store. [Owner] is the only part of Cairn that deletes any.
package spool

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Spool is one run's part of a spool directory, as one store sees it.
type Spool struct {
	fs    vfs.FS
	root  string
	run   uuid.UUID
	store string // a digest of the store's location
}

// Probe makes a spool directory, and checks that it can be written.
func Probe(fsys vfs.FS, root string) error {
	err := vfs.MkdirAll(fsys, root)
	if err == nil {
		path := filepath.Join(root, ".probe-"+uuid.NewString())
		var f vfs.File
		if f, err = fsys.Open(path, vfs.Write|vfs.Create|vfs.Exclusive); err == nil {
			err = errors.Join(f.Close(), fsys.Remove(path))
		}
	}
	if err != nil {
		return fmt.Errorf("the spool %s cannot be written; choose a directory on a local disk that this user owns: %w", root, err)
	}
	return nil
}

// Open returns a run's spool under root, for the store at a location. It touches
// no file.
func Open(fsys vfs.FS, root string, run uuid.UUID, location string) *Spool {
	sum := format.Checksum([]byte(location))
	return &Spool{fs: fsys, root: root, run: run, store: hex.EncodeToString(sum[:8])}
}

// Shard is an open shard in the spool.
type Shard struct {
	*object.ShardReader
	Name string
	file vfs.File
}

// OpenShard opens a whole shard and reads its footer. If the file has gone, its
// save is incomplete.
func (s *Spool) OpenShard(file File) (*Shard, error) {
	path := s.path(file)
	f, err := s.fs.Open(path, vfs.Uncached)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", fault.ErrIncomplete, err)
	}
	if err != nil {
		return nil, err
	}
	sh := &Shard{Name: path, file: f}
	size, err := f.Size()
	if err == nil {
		sh.ShardReader, err = object.OpenShard(path, format.Location{Run: s.run, ID: file.ID}, file.Rank, size, func(p []byte, off int64) error {
			return object.Fill(sh.Section(off, int64(len(p))), p)
		})
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return sh, nil
}

// Section returns a reader of a range of the file.
func (sh *Shard) Section(off, n int64) io.Reader { return io.NewSectionReader(sh.file, off, n) }

// Direct reports whether reads bypass the page cache, and so gain by Staged.
func (sh *Shard) Direct() bool { return vfs.IsDirect(sh.file) }

// Staged is Section by way of buf, which it fills with aligned reads.
func (sh *Shard) Staged(buf []byte, off, n int64) io.Reader {
	return &staged{file: sh.file, buf: buf, off: off, end: off + n}
}

type staged struct {
	file        io.ReaderAt
	buf, unread []byte
	off, end    int64 // of what is still to be read into buf
}

func (s *staged) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if s.off == s.end {
			return 0, io.EOF
		}
		skip := s.off % vfs.Align
		wanted := int(min(skip+s.end-s.off, int64(len(s.buf))))
		if n, err := s.file.ReadAt(s.buf[:pool.AlignUp(wanted)], s.off-skip); n < wanted {
			return 0, err
		}
		s.unread = s.buf[skip:wanted]
		s.off += int64(len(s.unread))
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Close closes the file.
func (sh *Shard) Close() { _ = sh.file.Close() } // it was only read
