package checkpoint

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Rollback makes a checkpoint the latest, and returns it. Later checkpoints become
// [StatusRejected]. A live job is fenced, so that it can commit nothing more, and no restart
// brings back the saves that it has left uncommitted.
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
	if err := r.writeRejectedFiles(ctx, after, format.ID(target.ID)); err != nil {
		r.log.Warn("rolled back, but a repair of the catalog might not know it", "error", err)
	}
	return target, nil
}

// writeRejectedFiles puts an empty file in each save that a rollback to target has rejected
// or abandoned. These files keep the rollback in force if the catalog has to be rebuilt.
func (r *Run) writeRejectedFiles(ctx context.Context, cat *catalog.Catalog, target format.ID) error {
	ids, err := catalog.ListSaves(ctx, r.store, cat.Run)
	for _, id := range ids {
		row := cat.Row(id)
		rejected := row != nil && row.Rejected
		abandoned := row == nil && id.After(target) && cat.Settled(id)
		if rejected || abandoned {
			err = errors.Join(err, object.Ensure(ctx, r.store, cat.Locate(id).Path(format.RejectedFile), nil))
		}
	}
	return err
}

// Repair rebuilds a lost or damaged catalog from the checkpoints' manifests. It verifies
// every checkpoint, and returns them. Stop all jobs on the store first.
//
// Pins, tags and the metrics that were set after a commit are lost with the catalog, so each
// checkpoint is pinned as "repaired". If the catalog is sound, nothing changes, and repaired
// is false.
func Repair(ctx context.Context, store tier.Store, opts RunOptions) (checkpoints []Checkpoint, repaired bool, err error) {
	r, err := newRun(store, opts)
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
