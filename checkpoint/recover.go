package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/drain"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/join"
	"github.com/cairnckpt/cairn/internal/object"
	"github.com/cairnckpt/cairn/internal/upkeep"
	"github.com/cairnckpt/cairn/tier"
)

// Rollback makes a checkpoint the latest, and returns it. Later ones become
// [Rejected], a live job is fenced, and no restart brings back what it saved.
func (r *Run) Rollback(ctx context.Context, to Selector) (Checkpoint, error) {
	if _, err := catalog.Audit(ctx, r.store); err != nil {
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
			err = errors.Join(err, object.Ensure(ctx, r.store, after.Save(id).Path(format.RejectedFile), nil))
		}
	}
	if err != nil {
		r.log.Warn("rolled back, but a repair of the catalog might not know it", "error", err)
	}
	return target, nil
}

// Drained is what [Run.Drain] did.
type Drained struct {
	Shards    int          // that were uploaded, or found to be stored already
	Committed []Checkpoint // oldest first
	// Waiting says, for each newer save that is still not whole, what it lacks.
	Waiting []string
}

// Drain uploads what a dead job left in this node's spool, and commits the
// newest save that is then whole. Run it on each node whose disk survived: the
// last to finish commits. A new Join does the same by itself.
func (r *Run) Drain(ctx context.Context) (Drained, error) {
	var result Drained
	if r.spoolDir == "" {
		return result, errors.New("draining needs a Spool")
	}
	if _, err := r.fs.ReadDir(r.spoolDir); err != nil {
		return result, fmt.Errorf("read the spool: %w", err)
	}
	cat, err := catalog.Audit(ctx, r.store)
	if err != nil {
		return result, err
	}
	if cat.Generation == 0 {
		return result, fmt.Errorf("%w: no job has run on %s", ErrNotFound, r.store)
	}
	from, uploader := r.spool(cat.Run), r.uploader(0, 1)
	keep, ranks := map[format.ID]bool{}, map[format.ID][]int{}
	stored, err := catalog.ListSaves(ctx, r.store, cat.Run)
	if err != nil {
		return result, err
	}
	for _, id := range stored {
		keep[id] = false
	}
	for _, h := range join.Holdings(from, cat, r.log) {
		keep[h.ID], ranks[h.ID] = keep[h.ID] || h.Keep, append(ranks[h.ID], h.Rank)
	}

	committer := commit.Committer{Store: r.store, Term: cat.Term()}
	waiting := map[format.ID]error{}
	order := join.SalvageOrder(keep)
	for _, id := range order {
		if cat.Settled(id) {
			continue
		}
		var err error
		for _, rank := range ranks[id] {
			// Nothing is borrowed: other nodes may commit meanwhile.
			if sendErr := drain.Send(ctx, from, uploader, id, rank, nil); sendErr == nil {
				result.Shards++
			} else if err = errors.Join(err, sendErr); !drain.Hopeless(sendErr) {
				return result, sendErr
			}
		}
		switch commitErr := committer.Commit(ctx, id, 0); {
		case errors.Is(commitErr, commit.ErrIncomplete), errors.Is(commitErr, ErrRefused), errors.Is(commitErr, ErrAbandoned):
			waiting[id] = errors.Join(commitErr, err)
		case commitErr != nil:
			return result, commitErr
		}
		if cat, err = catalog.Load(ctx, r.store); err != nil {
			return result, err
		}
		if row := cat.Row(id); row != nil {
			result.Committed = append(result.Committed, describe(row))
		}
	}
	for _, id := range slices.DeleteFunc(order, cat.Settled) {
		result.Waiting = append(result.Waiting, waiting[id].Error())
	}
	return result, nil
}

// Repair rebuilds a lost or damaged catalog from the checkpoints' manifests,
// verifying every one, and returns them. Stop all jobs on the store first. Pins,
// tags and later metrics were lost with the catalog, so each checkpoint is
// pinned as "repaired". If the catalog is sound, nothing changes, and repaired
// is false.
func Repair(ctx context.Context, store tier.Store, opts RunOptions) (checkpoints []Checkpoint, repaired bool, err error) {
	r, err := newRun(store, opts)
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
