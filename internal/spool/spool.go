// Package spool keeps shards on a node's own disk. A file there is either
// waiting to be drained or a cache: losing it never loses a committed
// checkpoint. Any number of ranks and runs may share a spool:
//
//	<run>/<id>.rank-N.shard  a whole shard; it gets this name after fsync
//	<run>/<id>.rank-N.tmp    one being written
//	<run>/<id>.rank-N.cache  chunks of a stored shard that were downloaded
package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/object"
	"github.com/cairnckpt/cairn/internal/pool"
	"github.com/cairnckpt/cairn/internal/vfs"
)

// Spool is one run's part of a spool directory.
type Spool struct {
	fs  vfs.FS
	dir string
	run uuid.UUID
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

// Open returns a run's spool under root. It touches no file.
func Open(fsys vfs.FS, root string, run uuid.UUID) *Spool {
	return &Spool{fs: fsys, dir: filepath.Join(root, run.String()), run: run}
}

// Kind is the state of a file, and the end of its name.
type Kind string

// The kinds of file.
const (
	Whole   Kind = "shard"
	Writing Kind = "tmp"
	Cached  Kind = "cache"
)

// File names a file in the spool.
type File struct {
	ID   format.ID
	Rank int
	Kind Kind
}

func (f File) String() string { return fmt.Sprintf("%s.rank-%d.%s", f.ID, f.Rank, f.Kind) }

func parseFile(name string) (File, bool) {
	id, rest, _ := strings.Cut(name, ".rank-")
	rank, kind, _ := strings.Cut(rest, ".")
	parsed, okID := format.ParseID(id)
	n, okRank := format.ParseNumber(rank)
	f := File{parsed, int(n), Kind(kind)}
	return f, okID && okRank && (f.Kind == Whole || f.Kind == Writing || f.Kind == Cached)
}

func (s *Spool) path(f File) string { return filepath.Join(s.dir, f.String()) }

// List returns the run's files, and ignores any that are not Cairn's.
func (s *Spool) List() ([]File, error) {
	entries, err := s.fs.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []File
	for _, e := range entries {
		if f, ok := parseFile(e.Name()); ok && !e.IsDir() {
			files = append(files, f)
		}
	}
	return files, err
}

// Sweep removes the files that are of no more use. Other ranks may be sweeping
// the same ones.
func (s *Spool) Sweep(useless func(File) bool) error {
	files, err := s.List()
	for _, f := range files {
		if useless(f) {
			err = errors.Join(err, s.Remove(f))
		}
	}
	return err
}

// Remove deletes a file, if it is there.
func (s *Spool) Remove(f File) error {
	if err := s.fs.Remove(s.path(f)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Shard is an open shard in the spool.
type Shard struct {
	*format.Reader
	Name string
	file vfs.File
}

// OpenShard opens a whole shard and reads its footer.
func (s *Spool) OpenShard(id format.ID, rank int) (*Shard, error) {
	path := s.path(File{id, rank, Whole})
	f, err := s.fs.Open(path, vfs.Uncached)
	if err != nil {
		return nil, err
	}
	sh := &Shard{Name: path, file: f}
	size, err := f.Size()
	if err == nil {
		sh.Reader, err = format.OpenShard(path, format.Save{Run: s.run, ID: id}, rank, size, func(p []byte, off int64) error {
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
