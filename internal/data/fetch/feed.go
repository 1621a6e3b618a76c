package fetch

import (
	"context"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
)

// Feed returns the stored shard x as a feed, so that it can be uploaded to another store.
// The feed reads from the store alone, and verifies what it reads.
func (f *Fetcher) Feed(x *format.Index) *pack.Feed {
	r := f.storeOnly(x)
	return pack.FeedFromIndex(x, func(ctx context.Context, chunks []int, buf []byte) error {
		return r.read(ctx, chunks, bufferSink(buf, x.Chunks, chunks))
	})
}
