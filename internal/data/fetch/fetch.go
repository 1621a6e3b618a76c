// Package fetch reads checkpoints. It takes each chunk from the nearest place
// that has a good copy (the spool, the node's cache, the store) and delivers
// nothing that it has not checked against the sum taken when it was saved.
package fetch

import (
	"context"
	"log/slog"
	"sync"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Config is what a Fetcher needs.
type Config struct {
	Store    tier.Store
	Spool    *spool.Spool // optional
	Meter    *object.Meter
	Memory   int
	Logger   *slog.Logger
	Progress func(done, total int64) // optional; calls do not overlap

	// Rank and World are the reader's, if it is one of a job's ranks.
	Rank, World int
}

// Fetcher reads one checkpoint. It is safe for concurrent use.
type Fetcher struct {
	Config
	Manifest *format.Manifest
	workers  chan *worker
	staging  *pool.Pool // for reads from the spool's disk
	spooled  func() ([]spool.File, error)

	mu      sync.Mutex
	indexes map[int]*format.Index
	cached  int // chunks and parts in indexes
}

// Open reads a checkpoint's manifest.
func Open(ctx context.Context, cfg Config, save format.Location) (*Fetcher, error) {
	m, err := object.ReadManifest(ctx, cfg.Store, save)
	if err != nil {
		return nil, err
	}
	const perWorker = 3 * format.MaxChunk
	n := min(max(cfg.Memory/perWorker, 2), 128)
	f := &Fetcher{Config: cfg, Manifest: m, workers: make(chan *worker, n), indexes: map[int]*format.Index{}}
	f.staging = pool.NewHuge(pool.HugePage, cfg.Memory/4)
	f.spooled = sync.OnceValues(func() ([]spool.File, error) {
		if cfg.Spool == nil {
			return nil, nil
		}
		return cfg.Spool.Shards(save.ID)
	})
	for range n {
		f.workers <- nil
	}
	return f, nil
}

// StoredIndex returns the index of a shard as it is in the store.
func (f *Fetcher) StoredIndex(ctx context.Context, rank int) (*format.Index, error) {
	f.mu.Lock()
	x := f.indexes[rank]
	f.mu.Unlock()
	if x != nil {
		return x, nil
	}
	x, err := object.ReadIndex(ctx, f.Store, f.Manifest, rank)
	if err != nil {
		return nil, err
	}
	const mostCached = 200_000 // some tens of MiB
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cached > mostCached {
		f.indexes, f.cached = map[int]*format.Index{}, 0
	}
	f.indexes[rank], f.cached = x, f.cached+len(x.Chunks)+len(x.Parts)
	return x, nil
}
