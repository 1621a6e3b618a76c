package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/shard"
)

// ImportOptions are the settings of [Run.Import].
type ImportOptions struct {
	Step     int64
	Metadata map[string]string
	Metrics  map[string]float64
	// Force goes ahead even if a job has not closed. A live one is fenced, and
	// what a dead one left uncommitted is abandoned.
	Force bool
}

// Import commits a whole state as the run's latest checkpoint, without a job.
// It streams in bounded memory, and prunes nothing. If a job may be running, it
// gives [ErrBusy].
func (r *Run) Import(ctx context.Context, state shard.State, opts ImportOptions) (Checkpoint, error) {
	labels, err := newLabels(opts.Metadata, opts.Metrics, "")
	if err != nil {
		return Checkpoint{}, err
	}
	packed, err := pack.New(state, pack.Options{World: 1, ChunkSize: r.chunkSize})
	if err != nil {
		return Checkpoint{}, err
	}
	return r.add(ctx, "", opts.Force, nil, func(cat *catalog.Catalog, save format.Location) error {
		feed, err := packed.Feed(ctx, format.Header{Location: save, World: 1, Step: opts.Step}, labels)
		if err != nil {
			return err
		}
		feed.Info.Call = format.Call{Launch: cat.Launch.Token}
		uploader, progress := r.uploader(0, 1), &fetch.Progress{Report: r.opts.OnProgress, Total: feed.Info.Size}
		uploader.Sent = progress.Add
		return uploader.Upload(ctx, feed, cat)
	})
}

// add commits one checkpoint in a generation of its own. Store must put its
// shards under the given save, and may borrow from the given catalog. Decorate,
// if not nil, adds to its row.
func (r *Run) add(ctx context.Context, launchID string, force bool, decorate func(*catalog.Catalog, *catalog.Row),
	store func(*catalog.Catalog, format.Location) error,
) (Checkpoint, error) {
	if _, err := r.loadForWrite(ctx); err != nil {
		return Checkpoint{}, err
	}
	launch := catalog.ToolLaunch(launchID)
	cat, err := catalog.Update(ctx, r.store, func(c *catalog.Catalog) error { return c.BeginTool(launch, force) })
	if err != nil {
		return Checkpoint{}, err
	}
	id := format.ID{Generation: cat.Generation, Seq: 1}
	if err := store(cat, cat.Locate(id)); err != nil {
		return Checkpoint{}, err
	}
	committer := commit.Committer{Store: r.store, Term: cat.Term(), SavedIn: cat.Term()}
	req := commit.Request{ID: id, Also: func(c *catalog.Catalog) {
		if c.Phase = catalog.Closed; decorate != nil {
			decorate(c, c.Row(id))
		}
	}}
	if err := committer.Commit(ctx, req); err != nil {
		if errors.Is(err, ErrAbandoned) || errors.Is(err, ErrRefused) { // or else every later try would resume it
			_, abandonErr := catalog.Update(ctx, r.store, func(c *catalog.Catalog) error { return c.Abandon(cat.Term(), id) })
			err = errors.Join(err, abandonErr)
		}
		return Checkpoint{}, fmt.Errorf("commit: %w", err)
	}
	return r.Find(ctx, WithID(ID(id)))
}
