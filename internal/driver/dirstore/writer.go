package dirstore

import (
	"context"
	"iter"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/tier"
)

const (
	parallelWrites = 4
	bufferSize     = 1 << 20
)

// fill writes parts to file while the producer makes the next ones. When it
// returns, no write is running and every part is released.
func (s *Store) fill(ctx context.Context, file vfs.File, parts iter.Seq2[tier.Part, error]) error {
	writes, running := errgroup.WithContext(ctx)
	writes.SetLimit(parallelWrites)
	w := writer{store: s, file: file, writes: writes}
	for part, err := range parts {
		if err != nil {
			part.Release()
			_ = writes.Wait() // the producer's error comes first
			return producerError{err}
		}
		w.add(part)
		if running.Err() != nil {
			break
		}
	}
	w.flush()
	if err := writes.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// writer appends to a file in aligned writes, which bypass the page cache.
// Aligned parts go out as they are, and others are packed into buffers.
type writer struct {
	store  *Store
	file   vfs.File
	writes *errgroup.Group
	off    int64   // where the next write starts; aligned until the last
	buf    *[]byte // the bytes that belong at off, or nil
}

func (w *writer) add(part tier.Part) {
	if w.buf == nil && len(part.Data) > 0 && vfs.Aligned(part.Data) {
		w.start(part)
		return
	}
	defer part.Release()
	for data := part.Data; len(data) > 0; {
		if w.buf == nil {
			w.buf = w.store.buffer()
		}
		n := min(len(data), bufferSize-len(*w.buf))
		*w.buf, data = append(*w.buf, data[:n]...), data[n:]
		if len(*w.buf) == bufferSize {
			w.flush()
		}
	}
}

func (w *writer) flush() {
	if buf := w.buf; buf != nil {
		w.buf = nil
		w.start(tier.Part{Data: *buf, Done: func() { w.store.buffers.Put(buf) }})
	}
}

func (w *writer) start(part tier.Part) {
	off := w.off
	w.off += int64(len(part.Data))
	w.writes.Go(func() error {
		defer part.Release()
		_, err := w.file.WriteAt(part.Data, off)
		return err
	})
}

// buffer returns an empty, aligned buffer with room for bufferSize bytes.
func (s *Store) buffer() *[]byte {
	if buf, ok := s.buffers.Get().(*[]byte); ok {
		*buf = (*buf)[:0]
		return buf
	}
	buf := make([]byte, bufferSize+vfs.Align)
	skip := -uintptr(unsafe.Pointer(&buf[0])) % vfs.Align
	buf = buf[skip:skip]
	return &buf
}
