package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// RunOptions are the settings of a [Run]. The zero value works.
type RunOptions struct {
	// ReadOnly keeps the run from writing to the store. Reading takes no pin and
	// records no access or damage, and calls that change the run give
	// [tier.ErrDenied]. Without it, reading tries those writes, and works all the
	// same if they are not allowed.
	ReadOnly bool
	// Spool is this node's spool directory. Loads look there first, and
	// [Run.Prefetch] and [Run.Drain] need it.
	Spool string
	// SharedSpool is as in [Config].
	SharedSpool bool
	Transfer    Transfer
	Logger      *slog.Logger
	// OnProgress is told how many bytes of state a long call has got through.
	// Its calls within one call do not overlap.
	OnProgress func(done, total int64)

	seams seams
}

// Run reads and administers the checkpoints in a store, beside a live job or
// without one. It is safe for concurrent use, and needs no closing.
type Run struct {
	*node
	opts RunOptions
}

// OpenRun checks that a store's catalog can be read, and disturbs no job. A
// store that has never been used is a run with no checkpoints.
func OpenRun(ctx context.Context, store tier.Store, opts RunOptions) (*Run, error) {
	r, err := newRun(store, opts)
	if err == nil {
		_, err = catalog.Load(ctx, store)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func newRun(store tier.Store, opts RunOptions) (*Run, error) {
	n, err := newNode(store, opts.Spool, opts.SharedSpool, opts.Transfer, opts.Logger, opts.seams)
	return &Run{node: n, opts: opts}, err
}

func (r *Run) checkWritable() error {
	if r.opts.ReadOnly {
		return fmt.Errorf("%w: the run was opened ReadOnly", tier.ErrDenied)
	}
	return nil
}

// loadForWrite reads the catalog for a call that adds or deletes objects, which must not
// go by one that is out of date.
func (r *Run) loadForWrite(ctx context.Context) (*catalog.Catalog, error) {
	if err := r.checkWritable(); err != nil {
		return nil, err
	}
	return catalog.LoadForWrite(ctx, r.store)
}

// List returns the checkpoints, oldest first, in one request.
func (r *Run) List(ctx context.Context) ([]Checkpoint, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil {
		return nil, err
	}
	return describeAll(cat.Rows), nil
}

// Find returns one checkpoint, or [ErrNotFound].
func (r *Run) Find(ctx context.Context, which Selector) (Checkpoint, error) {
	_, row, err := r.find(ctx, which)
	if err != nil {
		return Checkpoint{}, err
	}
	return describe(row), nil
}

func (r *Run) find(ctx context.Context, which Selector) (*catalog.Catalog, *catalog.Row, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil {
		return nil, nil, err
	}
	row, err := which.find(cat, r.store)
	return cat, row, err
}

// Open opens a checkpoint for reading. From its first Load until it is closed,
// the snapshot holds a pin that expires if the process dies. Where the
// credentials do not allow that, or eight other readers hold one and then let
// go, a prune may take it away: [ErrGone].
//
// A damaged or rejected checkpoint can be opened by step, id or tag.
func (r *Run) Open(ctx context.Context, which Selector) (*Snapshot, error) {
	cat, row, err := r.find(ctx, which)
	if err != nil {
		return nil, err
	}
	return r.open(ctx, cat, row)
}

func (r *Run) open(ctx context.Context, cat *catalog.Catalog, row *catalog.Row) (*Snapshot, error) {
	cfg := r.fetchConfig(cat.Run)
	cfg.Progress = r.opts.OnProgress
	s := &Snapshot{checkpoint: describe(row), reader: &reader{run: r, id: row.ID}}
	if err := s.open(ctx, cfg, cat.Run); err != nil {
		return nil, err
	}
	return s, nil
}

// Follow yields the latest checkpoint, and then each that commits after it, in
// order, until ctx ends. It passes over those that are pruned before their turn.
// It looks every interval, by default each second, and outlasts an outage. An
// error that will not pass is yielded, and ends it.
func (r *Run) Follow(ctx context.Context, interval time.Duration) iter.Seq2[Checkpoint, error] {
	if interval <= 0 {
		interval = time.Second
	}
	return func(yield func(Checkpoint, error) bool) {
		follower := catalog.Follower{Store: r.store}
		var last format.ID
		for first := true; ctx.Err() == nil; {
			cat, err := follower.Load(ctx)
			if fault.Persistent(err) {
				yield(Checkpoint{}, err)
				return
			}
			if err == nil {
				row := cat.Latest()
				if !first {
					row = firstAfter(cat, last)
				}
				if first = false; row != nil {
					if last = row.ID; !yield(describe(row), nil) {
						return
					}
					continue
				}
			} else if ctx.Err() == nil {
				r.log.Warn("failed to read the catalog", "error", err)
			}
			_ = wait.Sleep(ctx, interval) // the loop's condition sees the end
		}
	}
}

// firstAfter goes by position too, since a copy of an older checkpoint is listed
// before newer ones and has a higher id.
func firstAfter(cat *catalog.Catalog, id format.ID) *catalog.Row {
	at := slices.IndexFunc(cat.Rows, func(r catalog.Row) bool { return r.ID == id })
	for i := at + 1; i < len(cat.Rows); i++ {
		if row := &cat.Rows[i]; row.ID.After(id) && row.Restorable() {
			return row
		}
	}
	return nil
}

// Prefetch downloads a checkpoint into this node's spool, so that a job which
// starts here restores without the store's bandwidth. If ranks is not nil, only
// the shards that it accepts are fetched.
func (r *Run) Prefetch(ctx context.Context, which Selector, ranks func(rank int) bool) (Checkpoint, error) {
	if r.spoolDir == "" {
		return Checkpoint{}, errors.New("prefetching needs a Spool")
	}
	s, err := r.Open(ctx, which)
	if err != nil {
		return Checkpoint{}, err
	}
	if ranks == nil {
		ranks = func(int) bool { return true }
	}
	if err = s.reader.hold(ctx); err == nil {
		progress := &fetch.Progress{Report: r.opts.OnProgress, Total: s.checkpoint.Bytes}
		err = s.explain(ctx, s.fetcher.Prefetch(ctx, ranks, progress.Add))
	}
	return s.checkpoint, errors.Join(err, s.Close())
}
