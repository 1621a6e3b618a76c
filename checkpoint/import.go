package checkpoint

import (
	"context"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/shard"
)

// ImportOptions are the settings of [Run.Import].
type ImportOptions struct {
	Step     int64
	Metadata map[string]string
	Metrics  map[string]float64
	// Force goes ahead at once, even if the last job is alive. That job is fenced, and can
	// commit nothing more. Whatever it left uncommitted is abandoned.
	Force bool
}

// Import commits a whole state as the run's latest checkpoint, without a job.
// It streams in bounded memory, and prunes nothing.
//
// If the last job has not closed, Import first watches for its signs of life, for 5 to 75
// seconds. At the first that it sees, it gives [ErrBusy], as it does for a job of the first
// release, which leaves none. A dead job's uncommitted saves are kept: the next [Join] or
// [Run.Drain] commits them, and lists them before the import.
func (r *Run) Import(ctx context.Context, state shard.State, opts ImportOptions) (Checkpoint, error) {
	labels, err := newLabels(opts.Metadata, opts.Metrics, "")
	if err != nil {
		return Checkpoint{}, err
	}
	packed, err := pack.New(state, pack.Options{World: 1, ChunkSize: r.chunkSize})
	if err != nil {
		return Checkpoint{}, err
	}
	try := func(cat *catalog.Catalog, save format.Location) error {
		feed, err := packed.Feed(ctx, format.Header{Location: save, World: 1, Step: opts.Step}, labels)
		if err != nil {
			return err
		}
		feed.Info.Stamp = format.Stamp{Token: cat.Launch.Token}
		progress := &fetch.Progress{Report: r.opts.OnProgress, Total: feed.Info.Size}
		uploader := r.uploader(0, 1)
		uploader.Sent = progress.Add
		return uploader.Upload(ctx, feed, cat)
	}
	return r.commitAsTool(ctx, toolSave{force: opts.Force, upload: func(cat *catalog.Catalog, save format.Location) error {
		return upload.Again(packed.Repeatable, func() error { return try(cat, save) })
	}})
}
