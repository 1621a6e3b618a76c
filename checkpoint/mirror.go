package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// mirror brings the copies that were made before up to date with their originals.
func (c *copier) mirror(ctx context.Context) error {
	r := c.to
	cat, err := catalog.Load(ctx, r.store)
	if err != nil || r.opts.ReadOnly {
		return err
	}
	if err := c.checkSameHistory(ctx, cat, c.from.Rows); err != nil {
		r.log.Warn("no rollback, pin or tag was carried over", "because", err)
		return ctx.Err()
	}
	var how catalog.Takeover
	rejects := len(cat.RolledBackCopies(c.from)) > 0
	if rejects {
		if cat, err = r.loadForWrite(ctx); err != nil {
			return err
		}
		if how, err = r.takeover(ctx, cat, c.force); err != nil {
			return fmt.Errorf("carry over a rollback: %w", err)
		}
	}
	launch := catalog.ToolLaunch("")
	cat, err = catalog.Update(ctx, r.store, func(cat *catalog.Catalog) error { return cat.Mirror(c.from, launch, how, time.Now()) })
	if err != nil {
		return fmt.Errorf("carry over rollbacks, pins and tags: %w", err)
	}
	if rejects {
		upkeep.MarkRejected(ctx, r.store, cat, cat.Floor, r.log)
	}
	return nil
}

// warnOfRollback tells of a rollback that has not been carried over, and that a job would notice.
func (c *copier) warnOfRollback(ctx context.Context) {
	if cat, err := catalog.Load(ctx, c.to.store); err == nil && cat.LatestRolledBack(c.from) {
		c.to.log.Warn("the source has rolled back a save that seems to be the destination's latest checkpoint; if it is, reject it there too, with `cairn rollback`",
			"step", cat.Latest().Step)
	}
}

// checkSameHistory gives [ErrOtherRun] if the newest of the source's rows that seems to be in the
// given catalog is another save there. Forks of a run give the same ids to different saves.
func (c *copier) checkSameHistory(ctx context.Context, cat *catalog.Catalog, rows []catalog.Row) error {
	for _, row := range slices.Backward(rows) {
		origin := c.from.Origin(&row)
		twin := cat.Newest(func(r *catalog.Row) bool { return cat.Origin(r) == origin && r.Damage == "" })
		if twin == nil {
			continue
		}
		ours, ourErr := object.ReadManifest(ctx, c.to.store, cat.Locate(twin.ID))
		theirs, theirErr := object.ReadManifest(ctx, c.src.store, c.from.Locate(row.ID))
		readable := errors.Join(ourErr, theirErr) == nil // To find damage is a verify's work.
		if !readable || slices.EqualFunc(ours.Shards, theirs.Shards, func(a, b format.ShardRef) bool { return a.Content == b.Content }) {
			return nil
		}
		return fmt.Errorf("%w: %s (step %d) in %s and %s (step %d) in %s were saved under one id, by two forks of a run; copy each fork to a store of its own",
			ErrOtherRun, row.ID, row.Step, c.src.store, twin.ID, twin.Step, c.to.store)
	}
	return nil
}
