// Package upkeep is the work on a run beside saving: pruning, collecting
// garbage, moving between access tiers, and repair.
//
// Pruning first unlists, in one swap, and then deletes what no row needs. It is
// therefore safe beside a live job and another pruner, and whoever comes next
// finishes what an interrupted one left.
package upkeep

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// Plan is a policy's decisions on a catalog's rows.
type Plan struct {
	Policy    retention.Policy
	Rows      []catalog.Row
	Decisions []retention.Decision
	// Blind says that the policy goes by last access and the store does not
	// track it, so that readers who may not write go unseen.
	Blind bool
	// Unapplied says why the stored policy was not applied, if it was not.
	Unapplied error
}

// sightings has when the store last saw a row's shards read, for the rows that
// were looked at.
type sightings map[format.ID]time.Time

func decide(cat *catalog.Catalog, policy retention.Policy, seen sightings) Plan {
	now := time.Now()
	plan := Plan{Policy: policy, Rows: slices.Clone(cat.Rows)}
	checkpoints, beingRead := make([]retention.Checkpoint, len(plan.Rows)), make([]bool, len(plan.Rows))
	for i := range plan.Rows {
		row := &plan.Rows[i]
		if seen[row.ID].After(row.Accessed) {
			row.Accessed = seen[row.ID]
		}
		// A reader only puts a decision off. As a pin, it would take others' room.
		pins := row.Protectors(now)
		lasting := slices.DeleteFunc(slices.Clone(pins), catalog.IsReaderPin)
		beingRead[i] = len(lasting) < len(pins)
		c := retention.Checkpoint{
			Step: row.Step, Modified: row.Committed, Accessed: row.Accessed, Metrics: catalog.ConvertMetrics[float64](row.Metrics),
			Pins: lasting, Class: retention.Class(row.Class), Moved: row.Moved,
			Extents: []retention.Extent{{Key: row.ID.String(), Bytes: row.Stored}},
		}
		for _, b := range row.Borrows {
			c.Extents = append(c.Extents, retention.Extent{Key: b.Save.String(), Bytes: b.Bytes})
		}
		if row.Damage != "" {
			c.Unusable = "damaged"
		}
		if row.Rejected {
			c.Unusable = "rejected"
		}
		if row.Rehydrating {
			c.Class, c.Pins = retention.Archive, append(c.Pins, "rehydration")
		}
		checkpoints[i] = c
	}
	plan.Decisions = policy.Apply(now, checkpoints)
	for i, d := range plan.Decisions {
		if _, looked := seen[plan.Rows[i].ID]; seen != nil && !looked && changes(d) {
			plan.Decisions[i] = retention.Decision{Keep: true, Reasons: []string{"its last access was not looked up"}}
		} else if beingRead[i] && (!d.Keep || d.MoveTo == retention.Archive) {
			plan.Decisions[i] = retention.Decision{Keep: true, Reasons: []string{"it is being read"}}
		}
	}
	return plan
}

func changes(d retention.Decision) bool { return !d.Keep || d.MoveTo != "" }

// apply records a plan in the catalog that it was made from.
func (p *Plan) apply(cat *catalog.Catalog) {
	removed, touched := map[format.ID]bool{}, map[format.ID]bool{}
	for i, d := range p.Decisions {
		row := &cat.Rows[i]
		if !d.Keep {
			removed[row.ID] = true
			for _, id := range row.Saves() {
				touched[id] = true
			}
		} else if d.MoveTo != "" {
			row.Class, row.Moved, row.Moving = tier.Class(d.MoveTo), time.Now().UTC(), true
		}
	}
	cat.Unlist(removed)
	// A removed row may have been keeping a cold one's objects warm.
	for i := range cat.Rows {
		if row := &cat.Rows[i]; coldness(row.Class) > 0 && slices.ContainsFunc(row.Saves(), func(id format.ID) bool { return touched[id] }) {
			row.Moving = true
		}
	}
}

// NeedsStore reports whether a policy cannot be applied from the catalog alone.
func NeedsStore(policy retention.Policy) bool { return policy.UsesAccess() || len(policy.Moves) > 0 }

// Retain returns a change that stores a policy and applies it, for a swap that is
// being made anyway. It replaces any stored policy, even one with unknown rules,
// because a run's policy is that of the last job that committed.
func Retain(policy retention.Policy) func(*catalog.Catalog) {
	return func(cat *catalog.Catalog) {
		cat.SetPolicy(policy)
		if !policy.IsZero() && !NeedsStore(policy) {
			plan := decide(cat, policy, nil)
			plan.apply(cat)
		}
	}
}

// Prune applies a policy, or the stored one if that is nil, to the catalog, and
// returns the new catalog for Tidy. A dry run changes nothing, and returns none.
func Prune(ctx context.Context, store tier.Store, policy *retention.Policy, dryRun bool) (Plan, *catalog.Catalog, error) {
	load := catalog.LoadForWrite
	if dryRun {
		load = catalog.Load // which lists nothing, however many saves there are
	}
	cat, err := load(ctx, store)
	if err != nil {
		return Plan{}, nil, err
	}
	var unapplied error
	stored := policy == nil
	if stored {
		policy, unapplied = &cat.Policy, cat.CheckPolicy()
	}
	_, tiered := store.(tier.Classer)
	effective := *policy
	var tierErr error
	if !tiered && len(policy.Moves) > 0 {
		effective.Moves, tierErr = nil, errNoTiers(store)
	}

	plan := decide(cat, effective, nil)
	var seen sightings
	blind := false
	if effective.UsesAccess() && len(cat.Rows) > 0 {
		if seen, err = lookUp(ctx, store, cat, &plan); err != nil {
			return Plan{}, nil, err
		}
		plan, blind = decide(cat, effective, seen), seen[cat.Rows[len(cat.Rows)-1].ID].IsZero()
	}
	if dryRun {
		cat = nil
	} else if slices.ContainsFunc(plan.Decisions, changes) {
		first := true
		cat, err = UpdateMakingRoom(ctx, store, func(c *catalog.Catalog) error {
			if stored && c.CheckPolicy() != nil { // a newer version has just stored it
				policy, unapplied = &c.Policy, c.CheckPolicy()
				plan = decide(c, c.Policy, nil)
				return nil
			}
			again := decide(c, effective, seen)
			again.apply(c)
			// After a swap whose reply was lost, there is nothing left to report.
			if first || slices.ContainsFunc(again.Decisions, changes) || !plan.landedIn(c) {
				plan, first = again, false
			}
			return nil
		})
		if err != nil {
			return Plan{}, nil, err
		}
	}
	plan.Policy, plan.Blind, plan.Unapplied = *policy, blind, unapplied
	return plan, cat, tierErr
}

func (p *Plan) landedIn(cat *catalog.Catalog) bool {
	needs := cat.Needs()
	for i, d := range p.Decisions {
		if !d.Keep && needs[p.Rows[i].ID].Listed {
			return false
		}
	}
	return true
}

// lookUp asks the store when the rows that a plan would change were last read,
// and the newest row too, to learn whether it knows. Listing renews nothing.
func lookUp(ctx context.Context, store tier.Store, cat *catalog.Catalog, plan *Plan) (sightings, error) {
	seen := sightings{}
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel)
	for i, d := range plan.Decisions {
		if !changes(d) && i < len(plan.Rows)-1 && plan.Policy.MaxBytes == 0 {
			continue
		}
		g.Go(func() error {
			id := plan.Rows[i].ID
			infos, err := object.List(ctx, store, cat.Locate(id).Dir())
			var last time.Time
			for _, info := range infos {
				if _, isShard := format.ParseShardFile(info.Name); isShard && info.Accessed.After(last) {
					last = info.Accessed
				}
			}
			mu.Lock()
			defer mu.Unlock()
			seen[id] = last
			return err
		})
	}
	return seen, g.Wait()
}

// Tidy makes the store's objects match a catalog: it deletes garbage and moves
// objects between tiers. It carries on past failures.
func Tidy(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	if cat.Generation == 0 {
		return nil
	}
	if err := cat.CheckWritable(); err != nil {
		return err
	}
	return errors.Join(collectSaves(ctx, store, cat), collectMessages(ctx, store, cat), move(ctx, store, cat))
}

// Usage returns the bytes that rows occupy, counting shared shards once, and
// what removing each on its own would free.
func Usage(rows []catalog.Row) (total int64, frees []int64) {
	type claims struct {
		most, next int64
		by         int
	}
	saves := map[format.ID]claims{}
	claim := func(id format.ID, bytes int64, row int) {
		c := saves[id]
		if bytes > c.most {
			c = claims{bytes, c.most, row}
		} else {
			c.next = max(c.next, bytes)
		}
		saves[id] = c
	}
	for i := range rows {
		claim(rows[i].ID, rows[i].Stored, i)
		for _, b := range rows[i].Borrows {
			claim(b.Save, b.Bytes, i)
		}
	}
	frees = make([]int64, len(rows))
	for _, c := range saves {
		total += c.most
		frees[c.by] += c.most - c.next
	}
	return total, frees
}
