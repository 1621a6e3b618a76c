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

// Rollback makes a checkpoint the latest, and returns it. Later ones become
// [StatusRejected], a live job is fenced, and no restart brings back what it saved.
func (r *Run) Rollback(ctx context.Context, to Selector) (Checkpoint, error) {
	if _, err := r.loadForWrite(ctx); err != nil {
		return Checkpoint{}, err
	}
	launch := catalog.ToolLaunch("")
	var after catalog.Catalog
	target, err := r.edit(ctx, to, func(cat *catalog.Catalog, row *catalog.Row) error {
		err := cat.Rollback(launch, row.ID)
		after = *cat
		return err
	})
	if err != nil {
		return Checkpoint{}, err
	}
	// Markers keep the rollback in force even if the catalog has to be rebuilt.
	ids, err := catalog.ListSaves(ctx, r.store, after.Run)
	for _, id := range ids {
		row := after.Row(id)
		if row != nil && row.Rejected || row == nil && id.After(format.ID(target.ID)) && after.Settled(id) {
			err = errors.Join(err, object.Ensure(ctx, r.store, after.Locate(id).Path(format.RejectedFile), nil))
		}
	}
	if err != nil {
		r.log.Warn("rolled back, but a repair of the catalog might not know it", "error", err)
	}
	return target, nil
}

// Repair rebuilds a lost or damaged catalog from the checkpoints' manifests,
// verifying every one, and returns them. Stop all jobs on the store first. Pins,
// tags and later metrics were lost with the catalog, so each checkpoint is
// pinned as "repaired". If the catalog is sound, nothing changes, and repaired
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
