package fetch

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Feed returns a stored shard as a feed that verifies what it reads.
func (f *Fetcher) Feed(x *format.Index) *pack.Feed {
	c := &copies{Fetcher: f, index: x, stored: func() (*format.Index, error) { return x, nil }}
	return pack.FeedFromIndex(x, func(ctx context.Context, chunks []int, buf []byte) error {
		return c.read(ctx, chunks, nil, packInto(buf, x.Chunks, chunks))
	})
}

// Prefetch downloads the shards of the chosen ranks into the node's cache.
func (f *Fetcher) Prefetch(ctx context.Context, chosen func(rank int) bool, counted func(n int)) error {
	return f.eachShard(ctx, func(ctx context.Context, rank int) error {
		if !chosen(rank) {
			return nil
		}
		c, err := f.open(ctx, rank, false)
		if err != nil {
			return err
		}
		defer c.close()
		if c.local == nil && c.cache == nil {
			if c.cache, err = f.Spool.OpenCache(c.index, true); err != nil {
				return err
			}
		}
		c.mustCache = true
		chunks := choose(c.index, func(*format.Chunk) bool { return true })
		return c.read(ctx, chunks, func(int) bool { return true }, sink{put: func(_ int, plain []byte, _ bool) error {
			counted(len(plain))
			return nil
		}})
	})
}

// Verified remembers the chunks that Verify found good, so that it reads those
// which many checkpoints borrow only once.
type Verified struct {
	mu   sync.Mutex
	good map[storedChunk]bool
	// Lenders are the saves whose chunks are worth remembering.
	Lenders map[format.ID]bool
}

type storedChunk struct {
	save   format.ID
	rank   int
	offset int64
	sum    format.Sum
}

// check reports whether a chunk is known to be good, and with learn makes it so.
func (v *Verified) check(x *format.Index, c *format.Chunk, learn bool) bool {
	save, rank := x.Holder(c)
	key := storedChunk{save.ID, rank, c.Offset, c.Sum}
	v.mu.Lock()
	defer v.mu.Unlock()
	const mostRemembered = 1 << 20
	if learn && v.Lenders[save.ID] {
		if v.good == nil || len(v.good) == mostRemembered {
			v.good = map[storedChunk]bool{}
		}
		v.good[key] = true
	}
	return v.good[key]
}

// Verify reads all of the checkpoint from the store, and returns the first
// damage in each shard.
func (f *Fetcher) Verify(ctx context.Context, known *Verified, counted func(n int)) ([]*object.Damage, error) {
	var mu sync.Mutex
	var damages []*object.Damage
	err := f.eachShard(ctx, func(ctx context.Context, rank int) error {
		err := f.verifyShard(ctx, rank, known, counted)
		if damage := DamageIn(ctx, err); damage != nil {
			mu.Lock()
			defer mu.Unlock()
			damages = append(damages, damage)
			return nil
		}
		return err
	})
	return damages, err
}

func (f *Fetcher) verifyShard(ctx context.Context, rank int, known *Verified, counted func(n int)) error {
	x, err := object.ReadIndex(ctx, f.Store, f.Manifest, rank)
	if err != nil {
		return err
	}
	chunks := choose(x, func(c *format.Chunk) bool {
		if known.check(x, c, false) {
			counted(int(c.Plain))
			return false
		}
		return true
	})
	c := &copies{Fetcher: f, index: x, stored: func() (*format.Index, error) { return x, nil }}
	return c.read(ctx, chunks, nil, sink{put: func(chunk int, plain []byte, _ bool) error {
		known.check(x, &x.Chunks[chunk], true)
		counted(len(plain))
		return nil
	}})
}

func choose(x *format.Index, chosen func(*format.Chunk) bool) []int {
	var chunks []int
	for i := range x.Chunks {
		if chosen(&x.Chunks[i]) {
			chunks = append(chunks, i)
		}
	}
	return chunks
}

func (f *Fetcher) eachShard(ctx context.Context, do func(ctx context.Context, rank int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel / 4)
	for rank := range f.Manifest.Shards {
		g.Go(func() error { return do(ctx, rank) })
	}
	return g.Wait()
}
