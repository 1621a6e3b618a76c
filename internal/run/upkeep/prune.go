package upkeep

import (
	"context"

	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// needsStore reports whether applying a policy takes more than the catalog: the times of
// last access, or a store that has tiers.
func needsStore(policy retention.Policy) bool { return policy.UsesAccess() || len(policy.Moves) > 0 }

// Retain returns a change for a job to add to each swap that commits. The change stores the
// job's policy, and prunes by it. A policy that needs the store is left to the [Janitor].
//
// The change replaces any stored policy, even one with unknown rules, because a run's policy
// is that of the last job that committed.
func Retain(policy retention.Policy) func(*catalog.Catalog) {
	return func(cat *catalog.Catalog) {
		cat.SetPolicy(policy)
		if !policy.IsZero() && !needsStore(policy) {
			plan := decide(cat, policy, nil)
			plan.apply(cat)
		}
	}
}

// Prune applies a policy to the catalog, or the stored policy if that is nil. It deletes
// nothing, and returns the new catalog for the caller to [Tidy]. A dry run changes nothing,
// and returns no catalog.
//
// If the policy has moves and the store has no tiers, the rest of the policy is applied, and
// the plan and the catalog come with an error.
func Prune(ctx context.Context, store tier.Store, policy *retention.Policy, dryRun bool) (Plan, *catalog.Catalog, error) {
	load := catalog.LoadForWrite
	if dryRun {
		load = catalog.Load // one request, however many saves there are
	}
	cat, err := load(ctx, store)
	if err != nil {
		return Plan{}, nil, err
	}

	p := pruner{usesStored: policy == nil}
	if p.usesStored {
		p.takeStoredPolicy(cat)
	} else {
		p.policy = *policy
	}
	p.effective = p.policy
	var tierErr error
	if _, tiered := store.(tier.Classer); !tiered && len(p.policy.Moves) > 0 {
		p.effective.Moves = nil
		tierErr = errNoTiers(store)
	}
	if err := p.makePlan(ctx, store, cat); err != nil {
		return Plan{}, nil, err
	}

	if dryRun {
		return p.result(), nil, tierErr
	}
	if p.plan.changesAnything() {
		cat, err = UpdateMakingRoom(ctx, store, p.change)
		if err != nil {
			return Plan{}, nil, err
		}
	}
	return p.result(), cat, tierErr
}

// pruner is the state of one call to Prune.
type pruner struct {
	usesStored bool             // the caller gave no policy
	policy     retention.Policy // the caller's, or the stored one
	effective  retention.Policy // policy, without the moves if the store has no tiers
	unapplied  error            // why the stored policy cannot be applied

	reads           lastReads
	accessUntracked bool

	plan  Plan // the plan to report
	tried bool // plan has been put into a swap, which may have landed
}

// takeStoredPolicy takes a catalog's policy. One that this version does not understand is
// taken as the zero policy, which keeps everything.
func (p *pruner) takeStoredPolicy(cat *catalog.Catalog) {
	p.policy = cat.Policy
	p.unapplied = cat.CheckPolicy()
}

// makePlan makes the first plan. If the policy goes by last access, it asks the store about
// the checkpoints that are at stake, and then plans again.
func (p *pruner) makePlan(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	p.plan = decide(cat, p.effective, nil)
	if !p.effective.UsesAccess() || len(cat.Rows) == 0 {
		return nil
	}
	reads, err := lookUpReads(ctx, store, cat, &p.plan)
	if err != nil {
		return err
	}
	newest := cat.Rows[len(cat.Rows)-1].ID
	p.reads = reads
	p.accessUntracked = reads[newest].IsZero()
	p.plan = decide(cat, p.effective, reads)
	return nil
}

// change prunes the catalog that is about to be swapped. It decides afresh, because somebody
// may have committed or pinned a checkpoint since the last plan was made.
func (p *pruner) change(cat *catalog.Catalog) error {
	if p.usesStored && cat.CheckPolicy() != nil { // a newer version has just stored its policy
		p.takeStoredPolicy(cat)
		p.plan = decide(cat, cat.Policy, nil)
		return nil
	}
	fresh := decide(cat, p.effective, p.reads)
	fresh.apply(cat)

	// If the last swap landed and its reply was lost, the fresh plan has nothing left to do.
	// The caller must then be told of the earlier plan, which did the work.
	landed := p.tried && !fresh.changesAnything() && p.plan.landedIn(cat)
	if !landed {
		p.plan = fresh
		p.tried = true
	}
	return nil
}

func (p *pruner) result() Plan {
	return Plan{Policy: p.policy, Rows: p.plan.Rows, Decisions: p.plan.Decisions, AccessUntracked: p.accessUntracked, Unapplied: p.unapplied}
}
