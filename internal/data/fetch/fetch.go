// Package fetch reads checkpoints: into a trainer's state (Load), into the node's cache
// (Prefetch), on their way to another store (Feed), or only to check them (Verify).
//
// All four ask a shardReader for some chunks of a shard, and give it a sink to put them in.
// The reader cuts the chunks into spans, each of which one ranged read can bring, and gives
// each span to a list of sources. A source is a place that may have the chunks: the shard's
// file in the spool, the node's cache, a peer, or the store. Each delivers what it can, and
// passes the rest to the next. source.go has the interface and builds the list.
//
// Whatever its source, a chunk is checked against the checksum that was taken when it was
// saved. A bad copy on a node only sends the read on to the next source. A bad chunk in the
// store is read again, and then reported as damage: see [DamageIn].
package fetch

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Config is what a Fetcher needs.
type Config struct {
	Store    tier.Store
	Spool    *spool.Spool   // optional
	Meter    *object.Meter  // counts and paces the downloads
	Activity *wait.Activity // optional; counts the bytes that are read, from any source
	Memory   int            // the budget for scratch space, in bytes
	Logger   *slog.Logger
	Warn     func(message string)    // optional; is told of what a load cannot give back as it was
	Progress func(done, total int64) // optional; calls do not overlap

	// Rank and World place the reading process in its job. They are zero for a tool.
	Rank, World int
	Peers       *peer.Mesh // optional
	Draft       *Draft     // set if the save has not committed yet
}

// Fetcher reads one checkpoint. It is safe for concurrent use.
type Fetcher struct {
	Config
	Manifest *format.Manifest
	Read     Tally

	committed atomic.Pointer[format.Manifest] // that of a draft, once it has been read
	warned    sync.Map                        // has the peers whose failure has been logged

	workers chan *worker                 // the idle ones; nil stands for one that has not been needed yet
	staging *pool.Pool                   // aligned buffers for direct reads of the spool's disk
	spooled func() ([]spool.File, error) // lists the spool's shards of this checkpoint, once

	indexes indexCache

	mu     sync.Mutex
	loaded []bool // by entry: whether Load has read any of it
	share  int64  // see [Fetcher.Share]
}

// Tally counts the plain bytes that a Fetcher has had from each kind of source.
type Tally struct{ Spool, Peers, Store atomic.Int64 }

// Open reads a checkpoint's manifest, and returns a Fetcher for it. A Fetcher keeps no file
// open between calls, and need not be closed.
func Open(ctx context.Context, cfg Config, save format.Location) (*Fetcher, error) {
	name := save.Path(format.ManifestFile)
	if cfg.Draft != nil {
		name = cfg.Draft.Dir.Manifest()
	}
	m, err := object.ReadManifestAt(ctx, cfg.Store, name, save)
	if err != nil {
		return nil, err
	}
	const perWorker = 3 * format.MaxChunk
	n := min(max(cfg.Memory/perWorker, 2), 128)
	f := &Fetcher{Config: cfg, Manifest: m, workers: make(chan *worker, n)}
	f.loaded = make([]bool, len(m.Entries))
	f.staging = pool.NewHuge(2*pool.HugePage, cfg.Memory/4)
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

// StoredIndex returns the index of a shard as it is in the store. For a draft, it waits until
// the shard is there.
func (f *Fetcher) StoredIndex(ctx context.Context, rank int) (*format.Index, error) {
	return f.indexes.get(indexKey{rank: rank}, func() (*format.Index, error) {
		m, err := f.storedManifest(ctx, rank)
		if err != nil {
			return nil, err
		}
		return object.ReadIndex(ctx, f.Store, m, rank)
	})
}

// eachShard calls do for the rank of each shard, several at once, and returns the first error.
func (f *Fetcher) eachShard(ctx context.Context, do func(ctx context.Context, rank int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel / 4)
	for rank := range f.Manifest.Shards {
		g.Go(func() error { return do(ctx, rank) })
	}
	return g.Wait()
}
