package memfs

import (
	"bytes"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/cairnckpt/cairn/tier"
)

type file struct {
	fs       *FS
	node     *node
	name     string
	writable bool
	locks    []*span
}

type span struct{ off, n int64 }

// overlaps takes a length of zero to reach the end of the file, as fcntl does.
func (a *span) overlaps(b *span) bool {
	return (b.n == 0 || a.off < b.off+b.n) && (a.n == 0 || b.off < a.off+a.n)
}

// write puts data at off or, if there is no data, makes off the file's size.
type write struct {
	off  int64
	data []byte
}

func (w write) apply(to []byte) []byte {
	end := w.off + int64(len(w.data))
	if grow := end - int64(len(to)); grow > 0 {
		to = append(to, make([]byte, grow)...)
	}
	if w.data == nil {
		return to[:end]
	}
	copy(to[w.off:], w.data)
	return to
}

// locked runs do under the file system's lock, if the file is still open.
func (f *file) locked(op string, do func() error) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	err := fs.ErrClosed
	if _, open := f.fs.open[f]; open {
		err = do()
	}
	if err != nil {
		return pathError(op, f.name, err)
	}
	return nil
}

func (f *file) change(w write) error {
	m, n := f.fs, f.node
	grow := w.off + int64(len(w.data)) - int64(len(n.data))
	switch {
	case !f.writable:
		return syscall.EBADF
	case w.off < 0:
		return syscall.EINVAL
	case grow > 0 && m.capacity > 0 && m.usage()+grow > m.capacity:
		return tier.ErrNoSpace
	}
	if n.aliased {
		n.data, n.aliased = bytes.Clone(n.data), false
	}
	n.data, n.writes, n.modified = w.apply(n.data), append(n.writes, w), time.Now()
	return nil
}

func (f *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.locked("read", func() error {
		switch data := f.node.data; {
		case f.node.isDir():
			return syscall.EISDIR
		case off < 0:
			return syscall.EINVAL
		case off < int64(len(data)):
			n = copy(p, data[off:])
		}
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, off int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := f.locked("write", func() error { return f.change(write{off, bytes.Clone(p)}) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) Size() (size int64, err error) {
	err = f.locked("stat", func() error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

func (f *file) ID() any { return f.node }

func (f *file) Truncate(size int64) error {
	return f.locked("truncate", func() error { return f.change(write{off: size}) })
}

func (f *file) Reserve(size int64) error {
	return f.locked("reserve", func() error {
		if size <= int64(len(f.node.data)) {
			return nil
		}
		return f.change(write{off: size})
	})
}

func (f *file) Sync() error {
	return f.locked("sync", func() error {
		f.node.setSynced(f.node.data)
		return nil
	})
}

// setSynced makes data the durable contents of a file.
func (n *node) setSynced(data []byte) {
	n.data, n.syncedData, n.aliased, n.writes = data, data, true, nil
}

func (f *file) TryLock(off, n int64) (func(), bool) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	lock := &span{off, n}
	for other := range f.fs.open {
		if other != f && other.node == f.node && slices.ContainsFunc(other.locks, lock.overlaps) {
			return nil, false
		}
	}
	f.locks = append(f.locks, lock)
	return func() {
		f.fs.mu.Lock()
		defer f.fs.mu.Unlock()
		f.locks = slices.DeleteFunc(f.locks, func(held *span) bool { return held == lock })
	}, true
}

func (f *file) Close() error {
	return f.locked("close", func() error {
		delete(f.fs.open, f)
		return nil
	})
}
