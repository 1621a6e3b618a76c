package pack

import (
	"context"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Feed is a shard that is about to be written, with the means to read its chunks: from a
// trainer's memory, or from another copy of the shard. A feed is used once. Its writer takes
// the [Feed.Batches], records in each chunk where and how it is stored, and ends with
// [Feed.Seal].
type Feed struct {
	format.Shard
	DTypes []shard.DType // by part

	// Read puts the chunks' plain bytes end to end in buf. A feed from memory sets their sums,
	// and any other feed checks them. Calls may run at once.
	Read func(ctx context.Context, chunks []*format.Chunk, buf []byte) error

	// BeforeSeal, if set, may change Info once every chunk has its sum.
	BeforeSeal func()

	state    *State          // nil unless the feed is from memory
	streamed []*format.Chunk // the chunks of streams, which Seal adds to Chunks
}

// FeedFromIndex returns a feed of the shard x, which is in a spool or a store. The feed borrows
// nothing, whatever x does. The function read serves as [Feed.Read], but is given the chunks'
// positions in x.Chunks.
func FeedFromIndex(x *format.Index, read func(ctx context.Context, chunks []int, buf []byte) error) *Feed {
	f := &Feed{Shard: x.Shard, DTypes: x.DTypes()}
	f.Info.Base, f.Info.Lenders = format.ID{}, nil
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

// HasStreams reports whether the feed has streams. Info.Size leaves those out until they have run.
func (f *Feed) HasStreams() bool { return f.state != nil && len(f.state.streams) > 0 }

// Sum gives every chunk its sum before the feed is written, which otherwise happens on the way.
// It does not run the streams.
func (f *Feed) Sum(ctx context.Context, buffers *pool.Pool) error {
	if f.state == nil {
		return nil
	}
	return inParallel(ctx, len(f.Chunks), func(i int) error {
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
	uncertain := func(c format.Chunk) bool { return !f.state.traits[c.Part].canonical }
	certain := format.Shard{Layout: f.Layout, Chunks: f.Chunks}
	if slices.ContainsFunc(f.Chunks, uncertain) {
		certain.Chunks = slices.DeleteFunc(slices.Clone(f.Chunks), uncertain)
	}
	return certain.Content()
}

// Seal returns the shard's tail, which is its index and footer. Call it once every batch has
// been written, with the offset at which the tail will start.
func (f *Feed) Seal(dataSize int64) ([]byte, error) {
	if err := f.checkUnchanged(); err != nil {
		return nil, err
	}
	for _, c := range f.streamed {
		f.Chunks = append(f.Chunks, *c)
	}
	f.streamed = nil
	if f.BeforeSeal != nil {
		f.BeforeSeal()
	}
	return f.Tail(dataSize)
}
