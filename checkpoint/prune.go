package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/retention"
)

// PruneOptions are the settings of [Run.Prune].
type PruneOptions struct {
	// Policy is the policy to apply. If nil, it is the one that the job stored.
	// A stored policy with a rule from a newer version of Cairn is not applied at
	// all, and the plan's Warnings say so.
	Policy *retention.Policy
	// DryRun only plans, and changes nothing.
	DryRun bool
}

// PrunePlan is what a prune did, or would do.
type PrunePlan struct {
	Policy    retention.Policy
	Decisions []PruneDecision // oldest first
	Freed     int64           // bytes, not counting the shards that kept checkpoints borrow from
	Remaining int64           // bytes that the kept checkpoints take
	// Warnings say what the plan could not take into account.
	Warnings []string
}

// PruneDecision says what becomes of one checkpoint. It describes the checkpoint as it was
// before the prune.
type PruneDecision struct {
	Checkpoint Checkpoint
	retention.Decision
}

// Prune removes and moves checkpoints by a policy, and deletes what abandoned
// saves and interrupted prunes left. It is safe beside a live job and another
// prune, and touches only Cairn's own objects.
//
// It carries on past objects that cannot be deleted or moved, and then returns both the
// plan, which has been applied, and an error that names them. The next prune tries them again.
func (r *Run) Prune(ctx context.Context, opts PruneOptions) (PrunePlan, error) {
	if err := r.checkWritable(); err != nil && !opts.DryRun {
		return PrunePlan{}, err
	}
	if opts.Policy != nil {
		if err := opts.Policy.Validate(); err != nil {
			return PrunePlan{}, err
		}
	}
	plan, cat, err := upkeep.Prune(ctx, r.store, opts.Policy, opts.DryRun)
	if cat != nil {
		err = errors.Join(err, upkeep.Tidy(ctx, r.store, cat))
	}
	return describePlan(plan), err
}

func describePlan(plan upkeep.Plan) PrunePlan {
	result := PrunePlan{Policy: plan.Policy}
	var kept []catalog.Row
	for i, d := range plan.Decisions {
		result.Decisions = append(result.Decisions, PruneDecision{describe(&plan.Rows[i]), d})
		if d.Keep {
			kept = append(kept, plan.Rows[i])
		}
	}
	before, _ := upkeep.Usage(plan.Rows)
	result.Remaining, _ = upkeep.Usage(kept)
	result.Freed = before - result.Remaining
	if plan.Unapplied != nil {
		result.Warnings = append(result.Warnings, plan.Unapplied.Error())
	}
	if plan.AccessUntracked {
		result.Warnings = append(result.Warnings, "this store does not track last access, so readers with read-only credentials cannot be seen")
	}
	result.Warnings = append(result.Warnings, upkeep.UnknownMetrics(plan.Policy, plan.Rows)...)
	result.Warnings = append(result.Warnings, plan.EmptiedRuns()...)
	return result
}

// Remove deletes one checkpoint, apart from the shards that others borrow from. It gives
// [ErrProtected] for a checkpoint that is pinned or tagged, and for the latest. To go back
// from the latest, use [Run.Rollback]. If a step has several checkpoints, [AtStep] is an
// error here, and the checkpoint must be chosen by id.
func (r *Run) Remove(ctx context.Context, which Selector) (Checkpoint, error) {
	cat, err := r.loadForWrite(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	target, err := which.find(cat, r.store)
	if err != nil {
		return Checkpoint{}, err
	}
	if which.match != nil {
		if other := cat.Newest(func(r *catalog.Row) bool { return r != target && which.match(r) }); other != nil {
			return Checkpoint{}, fmt.Errorf("both %s and %s have %s: choose by id (--id)", other.ID, target.ID, which.what)
		}
	}
	save := cat.Locate(target.ID)
	cat, err = upkeep.UpdateMakingRoom(ctx, r.store, func(c *catalog.Catalog) error { return c.Remove(save, time.Now()) })
	if err != nil {
		return Checkpoint{}, err
	}
	return describe(target), upkeep.Tidy(ctx, r.store, cat)
}
