package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Feed is a shard on its way to a file or a store, from memory or from another
// copy of itself. The writer fills in where each chunk goes. It is used once.
type Feed struct {
	format.Shard
	DTypes []shard.DType // by part

	// Read puts the chunks' plain bytes end to end in buf. From memory it takes
	// their sums; from anywhere else it checks them. Calls may run at once.
	Read func(ctx context.Context, chunks []*format.Chunk, buf []byte) error

	// BeforeSeal, if set, may change Info once every chunk has its sum.
	BeforeSeal func()

	state    *State // if it comes from memory
	streamed []*format.Chunk
}

// FeedFromIndex returns a feed of a shard that is stored somewhere. The function read
// is given chunks by their place in x.Chunks.
func FeedFromIndex(x *format.Index, read func(ctx context.Context, chunks []int, buf []byte) error) *Feed {
	f := &Feed{Shard: x.Shard, DTypes: make([]shard.DType, len(x.Parts))}
	f.Info.Base, f.Info.Lenders = format.ID{}, nil
	for i := range x.Parts {
		f.DTypes[i] = x.Parts[i].DType
	}
	f.Chunks = make([]format.Chunk, len(x.Chunks))
	for i, c := range x.Chunks {
		f.Chunks[i] = format.Chunk{Sum: c.Sum, Part: c.Part, At: c.At, Plain: c.Plain}
	}
	f.Read = func(ctx context.Context, chunks []*format.Chunk, buf []byte) error {
		places := make([]int, len(chunks))
		for i, c := range chunks {
			places[i] = x.ChunkAt(int(c.Part), c.At)
		}
		return read(ctx, places, buf)
	}
	return f
}

// FromMemory reports whether the feed reads a trainer's state.
func (f *Feed) FromMemory() bool { return f.state != nil }

// HasStreams reports whether the feed is larger than its Info.Size says so far.
func (f *Feed) HasStreams() bool { return f.state != nil && len(f.state.streams) > 0 }

// Sum makes sure that every chunk so far has its sum, ahead of the writing.
func (f *Feed) Sum(ctx context.Context, buffers *pool.Pool) error {
	if f.state == nil {
		return nil
	}
	return each(ctx, len(f.Chunks), func(i int) error {
		c := &f.Chunks[i]
		if mem := f.state.view(c, c); mem != nil {
			c.Sum = format.Checksum(mem)
			return nil
		}
		buf, err := buffers.Get(ctx)
		if err != nil {
			return err
		}
		defer buffers.Put(buf)
		return f.Read(ctx, []*format.Chunk{c}, buf)
	})
}

// Fingerprint identifies the layout, tensors and JSON values of a feed from
// memory, once its chunks have their sums. It leaves out binary values and
// streams, which need not give the same bytes for the same state.
func (f *Feed) Fingerprint() format.Sum {
	uncertain := func(c format.Chunk) bool { return !f.state.canonical[c.Part] }
	certain := format.Shard{Layout: f.Layout, Chunks: f.Chunks}
	if slices.ContainsFunc(f.Chunks, uncertain) {
		certain.Chunks = slices.DeleteFunc(slices.Clone(f.Chunks), uncertain)
	}
	return certain.Content()
}

// Seal returns the shard's tail, once every batch has been written.
func (f *Feed) Seal(dataSize int64) ([]byte, error) {
	for _, c := range f.streamed {
		f.Chunks = append(f.Chunks, *c)
	}
	f.streamed = nil
	if f.BeforeSeal != nil {
		f.BeforeSeal()
	}
	return f.Tail(dataSize)
}

// Batch is chunks that fit one buffer together. Its receiver must Release it.
type Batch struct {
	Chunks []*format.Chunk
	Size   int

	feed    *Feed
	buffers *pool.Pool
	buf     []byte
}

// Load returns the batch's plain bytes in a buffer of the pool, which is the
// caller's to change until Release.
func (b *Batch) Load(ctx context.Context) ([]byte, error) {
	if b.buf != nil { // a stream has filled it
		return b.buf[:b.Size], nil
	}
	b.buf = b.buffers.Take()
	return b.buf[:b.Size], b.feed.Read(ctx, b.Chunks, b.buf)
}

// View is Load without the copy: it returns the caller's own memory, if the
// batch is one run of it. Otherwise it returns nil.
func (b *Batch) View() []byte {
	if b.buf != nil || b.feed.state == nil {
		return nil
	}
	mem := b.feed.state.view(b.Chunks[0], b.Chunks[len(b.Chunks)-1])
	if len(mem) != b.Size {
		return nil
	}
	rest := mem
	for _, c := range b.Chunks {
		c.Sum, rest = format.Checksum(rest[:c.Plain]), rest[c.Plain:]
	}
	return mem
}

// Release gives the batch's buffer back.
func (b *Batch) Release() { b.buffers.Put(b.buf) }

// Batches yields, in order, the chunks that are not borrowed. It waits for a
// buffer before each batch, so the pool bounds how many are out. With apart, a
// large tensor shares no batch with another, so that View can serve it.
func (f *Feed) Batches(ctx context.Context, buffers *pool.Pool, apart bool) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		large := func(c *format.Chunk) bool { return apart && f.state.parts[c.Part].size >= buffers.Size()/2 }
		chunks := make([]*format.Chunk, 0, len(f.Chunks))
		for i := range f.Chunks {
			if f.Chunks[i].Lender == 0 {
				chunks = append(chunks, &f.Chunks[i])
			}
		}
		for len(chunks) > 0 {
			n, size := 1, int(chunks[0].Plain)
			for ; n < len(chunks) && size+int(chunks[n].Plain) <= buffers.Size(); n++ {
				if chunks[n].At == 0 && (large(chunks[n]) || large(chunks[0])) {
					break
				}
				size += int(chunks[n].Plain)
			}
			if err := buffers.Reserve(ctx); err != nil {
				yield(nil, err)
				return
			}
			if !yield(&Batch{Chunks: chunks[:n], Size: size, feed: f, buffers: buffers}, nil) {
				return
			}
			chunks = chunks[n:]
		}
		if f.state == nil {
			return
		}
		for _, stream := range f.state.streams {
			w := &streamWriter{ctx: ctx, feed: f, buffers: buffers, yield: yield, Stream: stream}
			if err := w.run(); err != nil {
				if !errors.Is(w.err, errStopped) {
					yield(nil, fmt.Errorf("save %q: %w", stream.Name, err))
				}
				return
			}
		}
	}
}

// Stream is an object whose size is known only once it is written.
type Stream struct {
	format.ObjectSize
	part int32
	save func(io.Writer) error
}

var errStopped = errors.New("the save has stopped")

// streamWriter cuts a stream into batches.
type streamWriter struct {
	Stream
	ctx     context.Context
	feed    *Feed
	buffers *pool.Pool
	yield   func(*Batch, error) bool
	buf     []byte
	err     error // kept, in case the stream ignores it
}

func (w *streamWriter) run() error {
	defer func() { // also if the stream panics
		if w.buf != nil {
			w.buffers.Put(w.buf)
		}
	}()
	w.feed.state.spent = true
	err := fault.Callback(w.save(w))
	if err = cmp.Or(w.err, err); err != nil {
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
			if w.buf, w.err = w.buffers.Get(w.ctx); w.err != nil {
				break
			}
			w.buf = w.buf[:0]
		}
		n := min(len(p)-written, w.buffers.Size()-len(w.buf))
		w.buf, written = append(w.buf, p[written:written+n]...), written+n
		if len(w.buf) == w.buffers.Size() {
			w.flush()
		}
	}
	return written, w.err
}

func (w *streamWriter) flush() {
	if w.buf == nil {
		return
	}
	b := &Batch{Size: len(w.buf), feed: w.feed, buffers: w.buffers, buf: w.buf}
	for rest := w.buf; len(rest) > 0; {
		n := min(len(rest), w.feed.state.ChunkSize)
		b.Chunks = append(b.Chunks, &format.Chunk{Sum: format.Checksum(rest[:n]), Part: w.part, At: w.Size, Plain: int32(n)})
		w.Size, rest = w.Size+n, rest[n:]
	}
	w.feed.streamed, w.buf = append(w.feed.streamed, b.Chunks...), nil
	if !w.yield(b, nil) {
		w.err = errStopped
	}
}
