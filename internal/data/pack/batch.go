package pack

import (
	"context"
	"iter"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
)

// Batch is some chunks that fit in one buffer together. Whoever receives it must Release it.
type Batch struct {
	Chunks []*format.Chunk
	Size   int // of their plain bytes

	feed    *Feed
	buffers *pool.Pool
	buf     []byte // nil while the batch only has a buffer reserved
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

// View is like Load, but makes no copy: it returns the trainer's own memory, which must not be
// changed. It returns nil unless the batch is one contiguous range of that memory.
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
		c.Sum = format.Checksum(rest[:c.Plain])
		rest = rest[c.Plain:]
	}
	return mem
}

// Release gives the batch's buffer back.
func (b *Batch) Release() { b.buffers.Put(b.buf) }

// Batches yields, in order, the chunks that are not borrowed, and then those of the streams,
// which it runs. It reserves a buffer before each batch, so the pool bounds how many are out.
//
// With forView, which needs a feed from memory, a large tensor shares no batch with another
// value, so that [Batch.View] can serve it.
func (f *Feed) Batches(ctx context.Context, buffers *pool.Pool, forView bool) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		chunks := make([]*format.Chunk, 0, len(f.Chunks))
		for i := range f.Chunks {
			if f.Chunks[i].Lender == 0 {
				chunks = append(chunks, &f.Chunks[i])
			}
		}
		for len(chunks) > 0 {
			n, size := f.nextBatch(chunks, buffers.Size(), forView)
			if err := buffers.Reserve(ctx); err != nil {
				yield(nil, err)
				return
			}
			if !yield(&Batch{Chunks: chunks[:n], Size: size, feed: f, buffers: buffers}, nil) {
				return
			}
			chunks = chunks[n:]
		}
		if f.FromMemory() {
			f.runStreams(ctx, buffers, yield)
		}
	}
}

// nextBatch returns how many of the chunks, from the first on, make a batch, and their size.
func (f *Feed) nextBatch(chunks []*format.Chunk, bufferSize int, forView bool) (n, size int) {
	large := func(c *format.Chunk) bool { return f.state.parts[c.Part].size() >= bufferSize/2 }
	size = int(chunks[0].Plain)
	for n = 1; n < len(chunks); n++ {
		c := chunks[n]
		startsPart := c.At == 0
		if size+int(c.Plain) > bufferSize || forView && startsPart && (large(c) || large(chunks[0])) {
			break
		}
		size += int(c.Plain)
	}
	return n, size
}
