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
	Freed     int64           // bytes; what kept checkpoints borrow is not freed
	Remaining int64
	// Warnings say what the plan could not take into account.
	Warnings []string
}

// PruneDecision is the fate of one checkpoint, as it was before the prune.
type PruneDecision struct {
	Checkpoint Checkpoint
	retention.Decision
}

// Prune removes and moves checkpoints by a policy, and deletes what abandoned
// saves and interrupted prunes left. It is safe beside a live job and another
// prune, and touches only Cairn's own objects.
//
// It carries on past objects that cannot be deleted or moved. The plan has then
// been applied, and comes with an error that names them; the next prune tries
// them again.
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
	if plan.Blind {
		result.Warnings = append(result.Warnings, "this store does not track last access, so readers with read-only credentials cannot be seen")
	}
	for _, rule := range plan.Policy.Best {
		scored := func(row catalog.Row) bool { _, ok := row.Metrics[rule.Metric]; return ok }
		if len(plan.Rows) > 0 && !slices.ContainsFunc(plan.Rows, scored) {
			result.Warnings = append(result.Warnings, fmt.Sprintf("no checkpoint has the metric %q; check its name", rule.Metric))
		}
	}
	return result, err
}

// Remove deletes one checkpoint, apart from the chunks that others borrow. It
// gives [ErrProtected] for one that is pinned or tagged, and for the latest: to
// go back from that, use [Run.Rollback]. A step that was saved more than once is
// refused: choose by id.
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
	run := cat.Run
	cat, err = upkeep.UpdateMakingRoom(ctx, r.store, func(cat *catalog.Catalog) error {
		row := cat.Row(target.ID)
		switch {
		case row == nil || cat.Run != run:
			return nil
		case len(row.Protectors(time.Now())) > 0:
			return fmt.Errorf("%w: %s (step %d) is pinned or tagged as %q; unpin or untag it first", ErrProtected, row.ID, row.Step, row.Protectors(time.Now()))
		case row == cat.Latest() || row == cat.Newest((*catalog.Row).Good) || len(cat.Rows) == 1:
			return fmt.Errorf("%w: %s (step %d) is the latest; to go back from it, use `cairn rollback`", ErrProtected, row.ID, row.Step)
		}
		cat.Unlist(map[format.ID]bool{row.ID: true})
		return nil
	})
	if err != nil {
		return Checkpoint{}, err
	}
	return describe(target), upkeep.Tidy(ctx, r.store, cat)
}

// Usage is the space that a run's checkpoints take.
type Usage struct {
	Total       int64 // bytes, with shared shards counted once
	Checkpoints []UsageEntry
}

// UsageEntry is one checkpoint's part in a [Usage].
type UsageEntry struct {
	Checkpoint Checkpoint
	Frees      int64 // bytes, if it alone were removed
}

// Usage returns the space that the checkpoints' shards take, in one request.
func (r *Run) Usage(ctx context.Context) (Usage, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil {
		return Usage{}, err
	}
	total, frees := upkeep.Usage(cat.Rows)
	usage := Usage{Total: total}
	for i := range cat.Rows {
		usage.Checkpoints = append(usage.Checkpoints, UsageEntry{describe(&cat.Rows[i]), frees[i]})
	}
	return usage, nil
}

// Rehydrate starts to bring a checkpoint out of the archive, which takes hours.
// Call it again until the status that it returns is no longer [StatusRehydrating].
func (r *Run) Rehydrate(ctx context.Context, which Selector) (Checkpoint, error) {
	if err := r.checkWritable(); err != nil {
		return Checkpoint{}, err
	}
	cat, row, err := r.find(ctx, which)
	if err == nil {
		err = upkeep.Rehydrate(ctx, r.store, cat, row)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	return r.Find(ctx, WithID(ID(row.ID)))
}
