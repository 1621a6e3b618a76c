package checkpoint

import (
	"context"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// Rollback makes a checkpoint the latest, and returns it. Later checkpoints become
// [StatusRejected]. A live job is fenced, so that it can commit nothing more, and no restart
// brings back the saves that it has left uncommitted. A job rolls itself back with [Job.Rollback].
func (r *Run) Rollback(ctx context.Context, to Selector) (Checkpoint, error) {
	if _, err := r.loadForWrite(ctx); err != nil {
		return Checkpoint{}, err
	}
	launch := catalog.ToolLaunch("")
	var after *catalog.Catalog
	target, err := r.edit(ctx, to, func(cat *catalog.Catalog, row *catalog.Row) error {
		after = cat
		return cat.Rollback(launch, row.ID)
	})
	if err != nil {
		return Checkpoint{}, err
	}
	upkeep.MarkRejected(ctx, r.store, after, format.ID(target.ID), r.log)
	return target, nil
}

// Repair rebuilds a lost or damaged catalog from the checkpoints' manifests. It verifies
// every checkpoint, and returns them. Stop all jobs on the store first.
//
// Pins, tags and the metrics that were set after a commit are lost with the catalog, so each
// checkpoint is pinned as "repaired". If the catalog is sound, nothing changes, and repaired
// is false.
//
// If a file tool has copied one version of the store over another, Repair only takes the newest
// of their catalogs, with the pins and tags of all, and reads no checkpoint. One whose files have not
// all arrived is listed as damaged, until [Run.Verify] finds it whole.
func Repair(ctx context.Context, store tier.Store, opts RunOptions) (checkpoints []Checkpoint, repaired bool, err error) {
	r, err := newRun(ctx, store, opts)
	if err == nil {
		err = r.checkWritable()
	}
	if err != nil {
		return nil, false, err
	}
	cfg := r.storeOnly()
	cfg.Progress = opts.OnProgress
	cat, err := upkeep.Repair(ctx, cfg)
	if err != nil || cat == nil {
		return nil, false, err
	}
	return describeAll(cat.Rows), true, nil
}
