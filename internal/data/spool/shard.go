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

// Direct reports whether aligned reads bypass the page cache. If so, Staged is faster than
// Section.
func (sh *Shard) Direct() bool { return vfs.IsDirect(sh.file) }

// Staged is like Section, but reads the file in large aligned pieces. The reader uses buf,
// whose length must be a multiple of [vfs.Align], until it is done.
func (sh *Shard) Staged(buf []byte, off, n int64) io.Reader {
	return &staged{file: sh.file, buf: buf, off: off, end: off + n}
}

// CopyTo writes a range of the file to w. It takes a buffer for one piece at a time, so that
// many slow writers can share a few. Their size must be a multiple of [vfs.Align].
func (sh *Shard) CopyTo(ctx context.Context, w io.Writer, buffers *pool.Pool, off, n int64) error {
	for s := (staged{file: sh.file, off: off, end: off + n}); s.off < s.end; {
		var err error
		s.buf, err = buffers.Get(ctx)
		if err != nil {
			return err
		}
		err = s.refill()
		if err == nil {
			_, err = w.Write(s.unread)
		}
		buffers.Put(s.buf)
		if err != nil {
			return err
		}
	}
	return nil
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
		if err := s.refill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// refill reads the next piece of the range into s.unread.
func (s *staged) refill() error {
	skip := s.off % vfs.Align
	wanted := int(min(skip+s.end-s.off, int64(len(s.buf))))
	if n, err := s.file.ReadAt(s.buf[:pool.AlignUp(wanted)], s.off-skip); n < wanted {
		return err
	}
	s.unread = s.buf[skip:wanted]
	s.off += int64(len(s.unread))
	return nil
}
