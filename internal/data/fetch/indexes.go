package fetch

import (
	"context"
	"sync"

	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
)

// indexCache keeps the indexes that a Fetcher has read lately. The zero value is empty.
type indexCache struct {
	mu      sync.Mutex
	indexes map[indexKey]*format.Index
	size    int // how many chunks and parts those have
}

// indexKey names a file of the spool, or else a rank's shard in the store.
type indexKey struct {
	file spool.File
	rank int
}

// get returns an index, and calls read if it does not have it.
func (c *indexCache) get(key indexKey, read func() (*format.Index, error)) (*format.Index, error) {
	c.mu.Lock()
	x := c.indexes[key]
	c.mu.Unlock()
	if x != nil {
		return x, nil
	}
	x, err := read()
	if err != nil {
		return nil, err
	}
	const most = 200_000 // some tens of MiB
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.indexes == nil || c.size > most {
		c.indexes, c.size = map[indexKey]*format.Index{}, 0
	}
	c.indexes[key] = x
	c.size += len(x.Chunks) + len(x.Parts)
	return x, nil
}

// readOwnIndex starts to read the index of this rank's shard, which a job of the same size nearly
// always needs. With many values, that takes as long as matching them does. Call stop when done.
func (f *Fetcher) readOwnIndex(ctx context.Context) (await, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		if r, err := f.openShard(ctx, f.Rank, cacheIfPresent); err == nil { // The load meets any error again.
			r.close()
		}
	})
	return reading.Wait, func() {
		cancel()
		reading.Wait()
	}
}
