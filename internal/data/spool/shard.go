package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// ErrUnreadable marks an upload that failed in reading the spool, and not in writing to the
// store. It is always joined with a cause, which says whether another try could succeed.
var ErrUnreadable = errors.New("the save cannot be read from the spool")

// Shard is an open shard in the spool.
type Shard struct {
	*object.ShardReader
	Name string // the file's path
	file vfs.File
}

// OpenShard opens a whole shard and reads its footer. If the file has gone, the error
// matches both [fs.ErrNotExist] and [fault.ErrIncomplete].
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
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	sh.ShardReader, err = object.OpenShard(path, format.Location{Run: s.run, ID: file.ID}, file.Rank, size, sh.readAt)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return sh, nil
}

// Close closes the file.
func (sh *Shard) Close() { _ = sh.file.Close() } // it was only read

// readAt fills p from the file, which is corrupt if it ends too soon.
func (sh *Shard) readAt(p []byte, off int64) error {
	return object.Fill(sh.Section(off, int64(len(p))), p)
}

// Section returns a reader of a range of the file.
func (sh *Shard) Section(off, n int64) io.Reader { return io.NewSectionReader(sh.file, off, n) }

// Direct reports whether aligned reads bypass the page cache. If so, ReadAligned is faster than
// Section.
func (sh *Shard) Direct() bool { return vfs.IsDirect(sh.file) }

// ReadAligned reads the whole pages that hold a range of the file into buf, whose length must be a
// multiple of [vfs.Align]. It returns the range, or as much of its start as fits.
func (sh *Shard) ReadAligned(buf []byte, off, n int64) ([]byte, error) {
	skip := off % vfs.Align
	wanted := int(min(skip+n, int64(len(buf))))
	got, err := sh.file.ReadAt(buf[:pool.AlignUp(wanted)], off-skip)
	switch {
	case got >= wanted:
		return buf[skip:wanted], nil
	case errors.Is(err, io.EOF):
		return nil, object.ErrShort
	}
	return nil, err
}

// CopyTo writes a range of the file to w. It takes a buffer for one piece at a time, so that
// many slow writers can share a few. Their size must be a multiple of [vfs.Align].
func (sh *Shard) CopyTo(ctx context.Context, w io.Writer, buffers *pool.Pool, off, n int64) error {
	for end := off + n; off < end; {
		buf, err := buffers.Get(ctx)
		if err != nil {
			return err
		}
		piece, err := sh.ReadAligned(buf, off, end-off)
		if err == nil {
			_, err = w.Write(piece)
		}
		buffers.Put(buf)
		if err != nil {
			return err
		}
		off += int64(len(piece))
	}
	return nil
}
