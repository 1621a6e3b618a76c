package checkpoint

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// Selector chooses one checkpoint of a run. The zero Selector is [Latest].
type Selector struct {
	what string // what a chosen checkpoint has, for messages
	// A selector either names a checkpoint or picks one by comparing them. Latest does neither.
	match func(*catalog.Row) bool
	pick  func(*catalog.Catalog) *catalog.Row
}

// Latest chooses the checkpoint that a job would restore: the newest whose status is
// [StatusOK].
func Latest() Selector { return Selector{} }

// AtStep chooses the checkpoint of a step. If the step has several, it chooses the newest
// that is neither damaged nor rejected, or else the newest.
func AtStep(step int64) Selector {
	return Selector{what: fmt.Sprintf("step %d", step), match: func(r *catalog.Row) bool { return r.Step == step }}
}

// WithID chooses a checkpoint by its id.
func WithID(id ID) Selector {
	return Selector{what: "id " + id.String(), match: func(r *catalog.Row) bool { return ID(r.ID) == id }}
}

// Tagged chooses the checkpoint that has a tag.
func Tagged(tag string) Selector {
	return Selector{what: fmt.Sprintf("the tag %q", tag), match: func(r *catalog.Row) bool { return r.Tags.Live(time.Now()).Has(tag) }}
}

// NoNaN chooses the newest checkpoint whose status is [StatusOK], and which has no NaN in its
// tensors or its metrics. No policy prunes it. See [Checkpoint.NaN].
func NoNaN() Selector {
	return Selector{what: "the status ok and no NaN", pick: func(cat *catalog.Catalog) *catalog.Row {
		return cat.Newest(func(r *catalog.Row) bool { return r.Restorable() && !r.Diverged() })
	}}
}

// Lowest chooses the checkpoint with the lowest value of a metric, or the newer of two equals. It
// passes over those that are damaged or rejected, and a value that is NaN. Once a job has called
// [Job.StartOver] and one of its checkpoints has the metric, it passes over the earlier ones too.
func Lowest(metric string) Selector { return best(metric, 1) }

// Highest is like [Lowest], for a metric such as accuracy.
func Highest(metric string) Selector { return best(metric, -1) }

// best chooses the lowest product of a metric and a sign.
func best(metric string, sign catalog.Metric) Selector {
	pick := func(cat *catalog.Catalog) (chosen *catalog.Row) {
		for i := range slices.Backward(cat.Rows) {
			row := &cat.Rows[i]
			value, scored := row.Metrics[metric]
			if !scored || math.IsNaN(float64(value)) || !row.Good() {
				continue
			}
			if chosen == nil || row.History == chosen.History && sign*value < sign*chosen.Metrics[metric] {
				chosen = row
			}
		}
		return chosen
	}
	return Selector{what: fmt.Sprintf("a number for the metric %q", metric), pick: pick}
}

// find returns the chosen row of a catalog. The store is only named in errors.
func (s Selector) find(cat *catalog.Catalog, store tier.Store) (*catalog.Row, error) {
	if len(cat.Rows) == 0 {
		return nil, fmt.Errorf("%w: %s has none", ErrNotFound, store)
	}
	var row *catalog.Row
	switch {
	case s.pick != nil:
		row = s.pick(cat)
	case s.match != nil:
		row = cmp.Or(cat.Newest(func(r *catalog.Row) bool { return s.match(r) && r.Good() }), cat.Newest(s.match))
	default:
		return cat.RequireLatest()
	}
	if row != nil {
		return row, nil
	}
	return nil, fmt.Errorf("%w: none in %s has %s; `cairn ls STORE` lists them", ErrNotFound, store, s.what)
}
