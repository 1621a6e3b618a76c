package upkeep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// Plan is a policy's decisions on a catalog's rows.
type Plan struct {
	Policy    retention.Policy
	Rows      []catalog.Row        // as they were before the plan was applied
	Decisions []retention.Decision // one for each row
	// AccessUntracked says that the policy goes by last access and the store does not
	// track it, so that readers who may not write to the catalog go unseen.
	AccessUntracked bool
	// Unapplied says why the stored policy was not applied, if it was not.
	Unapplied error
}

// decide asks a policy what to do with each of a catalog's rows. Reads is nil unless the
// store has been asked when they were last read.
func decide(cat *catalog.Catalog, policy retention.Policy, reads lastReads) Plan {
	now := time.Now()
	plan := Plan{Policy: policy, Rows: make([]catalog.Row, 0, len(cat.Rows))}
	checkpoints := make([]retention.Checkpoint, 0, len(cat.Rows))
	for _, row := range cat.Rows {
		if reads[row.ID].After(row.Accessed) {
			row.Accessed = reads[row.ID]
		}
		plan.Rows = append(plan.Rows, row)
		checkpoints = append(checkpoints, describe(&row, now))
	}
	plan.Decisions = policy.Apply(now, checkpoints)

	// Two things put a decision off until a later prune.
	for i, d := range plan.Decisions {
		row := &plan.Rows[i]
		_, lookedUp := reads[row.ID]
		switch {
		case reads != nil && !lookedUp && removesOrMoves(d):
			plan.Decisions[i] = retention.Decision{Keep: true, Reasons: []string{"its last access was not looked up"}}
		case (!d.Keep || d.MoveTo == retention.Archive) && slices.ContainsFunc(row.Protectors(now), catalog.IsReaderPin):
			plan.Decisions[i] = retention.Decision{Keep: true, Reasons: []string{"it is being read"}}
		}
	}
	return plan
}

// describe returns a row as a policy sees it. Readers' pins are left out: the policy would
// make room for such a checkpoint, and remove others for the sake of a pin that soon goes.
func describe(row *catalog.Row, now time.Time) retention.Checkpoint {
	c := retention.Checkpoint{
		Step:     row.Step,
		Modified: row.Committed,
		Accessed: row.Accessed,
		Metrics:  catalog.ConvertMetrics[float64](row.Metrics),
		Diverged: row.Diverged(),
		History:  row.History,
		Pins:     slices.DeleteFunc(row.Protectors(now), catalog.IsReaderPin),
		Class:    retention.Class(row.Class),
		Moved:    row.Moved,
		Extents:  []retention.Extent{{Key: row.ID.String(), Bytes: row.Stored}},
	}
	for _, pin := range row.Pins.Live(now) {
		if pin.ForUnloaded() {
			c.Pins[slices.Index(c.Pins, pin.Name)] += fmt.Sprintf(" until %s, since it has values that a job did not restore", pin.Expires.UTC().Format(time.RFC3339))
		}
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
		c.Class = retention.Archive
		c.Pins = append(c.Pins, "rehydration")
	}
	return c
}

// UnknownMetrics has a warning for each Best rule whose metric none of the rows has. It leaves out
// those from before a job started over.
func UnknownMetrics(policy retention.Policy, rows []catalog.Row) (warnings []string) {
	for _, rule := range policy.Best {
		scored := func(row catalog.Row) bool {
			_, ok := row.Metrics[rule.Metric]
			return ok && row.History == rows[len(rows)-1].History
		}
		if len(rows) > 0 && !slices.ContainsFunc(rows, scored) {
			warnings = append(warnings, fmt.Sprintf("no checkpoint has the metric %q; unless an evaluator is to add it, check its name, or Best will not keep the best", rule.Metric))
		}
	}
	return warnings
}

// EmptiedRuns has a warning for each run of which the plan removes every copy, if the store has
// copies of several.
func (p *Plan) EmptiedRuns() (warnings []string) {
	kept, from := map[string]bool{}, map[string]string{}
	for i, d := range p.Decisions {
		if run := p.Rows[i].OriginRun(); run != "" {
			kept[run], from[run] = kept[run] || d.Keep, cmp.Or(p.Rows[i].From, "the run "+run)
		}
	}
	for _, run := range slices.Sorted(maps.Keys(kept)) {
		if len(kept) > 1 && !kept[run] {
			warnings = append(warnings, fmt.Sprintf("the store has copies of several runs, and the policy keeps none of those from %s", from[run]))
		}
	}
	return warnings
}

func removesOrMoves(d retention.Decision) bool { return !d.Keep || d.MoveTo != "" }

// changesAnything reports whether the plan removes or moves any checkpoint.
func (p *Plan) changesAnything() bool { return slices.ContainsFunc(p.Decisions, removesOrMoves) }

// apply records the plan in the catalog that it was made from.
func (p *Plan) apply(cat *catalog.Catalog) {
	remove, move := map[format.ID]bool{}, map[format.ID]tier.Class{}
	for i, d := range p.Decisions {
		if !d.Keep {
			remove[p.Rows[i].ID] = true
		} else if d.MoveTo != "" {
			move[p.Rows[i].ID] = tier.Class(d.MoveTo)
		}
	}
	cat.Prune(remove, move, time.Now())
}

// landedIn reports whether a catalog lists none of the checkpoints that the plan removes.
func (p *Plan) landedIn(cat *catalog.Catalog) bool {
	needs := cat.Needs()
	for i, d := range p.Decisions {
		if !d.Keep && needs[p.Rows[i].ID].Listed {
			return false
		}
	}
	return true
}
