package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
)

// stream is an object whose size is known only once the caller's function has written it.
type stream struct {
	format.ObjectSize
	part int32
	save func(io.Writer) error
}

// errStopped is what a stream's writes give after the feed's writer has stopped taking batches.
var errStopped = errors.New("the save has stopped")

// runStreams yields the batches of each stream in turn.
func (f *Feed) runStreams(ctx context.Context, buffers *pool.Pool, yield func(*Batch, error) bool) {
	for _, s := range f.state.streams {
		w := &streamWriter{stream: s, ctx: ctx, feed: f, buffers: buffers, yield: yield}
		if err := w.run(); err != nil {
			if !errors.Is(w.err, errStopped) {
				yield(nil, fmt.Errorf("save %q: %w", s.Name, err))
			}
			return
		}
	}
}

// streamWriter is the io.Writer that a stream is given. It yields a batch each time a buffer
// is full, so a stream of any size needs no more memory than the pool has.
type streamWriter struct {
	stream
	ctx     context.Context
	feed    *Feed
	buffers *pool.Pool
	yield   func(*Batch, error) bool
	buf     []byte // the batch that is being filled, or nil
	err     error  // of the first write that failed; it is kept in case the stream ignores it
}

// run calls the stream's function, and adds the object to the feed's info.
func (w *streamWriter) run() error {
	defer func() { // also if the stream panics
		if w.buf != nil {
			w.buffers.Put(w.buf)
		}
	}()
	w.feed.state.streamRan = true
	saveErr := fault.Callback(w.save(w))
	if err := cmp.Or(w.err, saveErr); err != nil {
		return err
	}
	w.flush()
	w.feed.Info.Objects = append(w.feed.Info.Objects, w.ObjectSize)
	w.feed.Info.Size += int64(w.Size)
	return w.err
}

func (w *streamWriter) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) && w.err == nil {
		if w.buf == nil {
			w.buf, w.err = w.buffers.Get(w.ctx)
			if w.err != nil {
				break
			}
			w.buf = w.buf[:0]
		}
		n := min(len(p)-written, w.buffers.Size()-len(w.buf))
		w.buf = append(w.buf, p[written:written+n]...)
		written += n
		if len(w.buf) == w.buffers.Size() {
			w.flush()
		}
	}
	return written, w.err
}

// flush cuts the buffer into chunks, and yields them as a batch, which then owns the buffer.
func (w *streamWriter) flush() {
	if w.buf == nil {
		return
	}
	b := &Batch{Size: len(w.buf), feed: w.feed, buffers: w.buffers, buf: w.buf}
	for rest := w.buf; len(rest) > 0; {
		n := min(len(rest), w.feed.state.ChunkSize)
		b.Chunks = append(b.Chunks, &format.Chunk{Sum: format.Checksum(rest[:n]), Part: w.part, At: w.Size, Plain: int32(n)})
		w.Size += n
		rest = rest[n:]
	}
	w.feed.streamed = append(w.feed.streamed, b.Chunks...)
	w.buf = nil
	if !w.yield(b, nil) {
		w.err = errStopped
	}
}
