package retention

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Policy says which checkpoints to keep and where. A field left at zero is a
// rule turned off, and the zero Policy keeps everything where it is.
//
// Its JSON form is stored with a run and is stable.
type Policy struct {
	// Last keeps the newest Last checkpoints.
	Last int `json:"last,omitzero"`
	// EverySteps keeps each checkpoint whose step is a multiple of it.
	EverySteps int64 `json:"every_steps,omitzero"`
	// Best keeps the checkpoints that score best, by each of several metrics.
	Best []Best `json:"best,omitzero"`
	// ModifiedWithin keeps each checkpoint written within this duration.
	ModifiedWithin time.Duration `json:"modified_within_ns,omitzero"`
	// AccessedWithin keeps each checkpoint written or read within this duration.
	AccessedWithin time.Duration `json:"accessed_within_ns,omitzero"`
	// Hourly keeps the newest checkpoint of each of the last Hourly hours that
	// have one.
	Hourly int `json:"hourly,omitzero"`
	// Daily is like Hourly, for days in UTC.
	Daily int `json:"daily,omitzero"`
	// Weekly is like Hourly, for weeks that start on Monday in UTC.
	Weekly int `json:"weekly,omitzero"`

	// MaxBytes caps the storage that the kept checkpoints need together.
	// Protected checkpoints stay even when they alone exceed it.
	MaxBytes int64 `json:"max_bytes,omitzero"`
	// Moves sends kept checkpoints to colder access tiers.
	Moves []Move `json:"moves,omitzero"`
}

// Best keeps the N checkpoints with the best value of a metric. NaN is the
// worst value in either direction, and the newer checkpoint wins a tie. If a job
// has started over, it also keeps the N best of the newest [Checkpoint.History].
type Best struct {
	// Metric is a key of [Checkpoint.Metrics].
	Metric string `json:"metric"`
	// N is how many to keep.
	N int `json:"n"`
	// Max makes the highest value the best, instead of the lowest.
	Max bool `json:"max,omitzero"`
	// Unscored is how many of the newest checkpoints without the metric are
	// kept for an evaluator to score. Zero means 3, and a negative number none.
	Unscored int `json:"unscored,omitzero"`
}

const defaultUnscored = 3

// A Move sends a checkpoint to a colder tier once it is old enough or idle
// enough. At least one of After and Idle must be set, and either suffices.
type Move struct {
	// To is Cool, Cold or Archive.
	To Class `json:"to"`
	// After is the time since the checkpoint was written.
	After time.Duration `json:"after_ns,omitzero"`
	// Idle is the time since it was last written or read.
	Idle time.Duration `json:"idle_ns,omitzero"`
}

// Validate reports everything that is wrong with p.
func (p Policy) Validate() error {
	var problems []string
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	const negative = "%s is %v: make it positive, or 0 to turn it off"
	check(p.Last >= 0, negative, "Last", p.Last)
	check(p.EverySteps >= 0, negative, "EverySteps", p.EverySteps)
	check(p.ModifiedWithin >= 0, negative, "ModifiedWithin", p.ModifiedWithin)
	check(p.AccessedWithin >= 0, negative, "AccessedWithin", p.AccessedWithin)
	check(p.Hourly >= 0, negative, "Hourly", p.Hourly)
	check(p.Daily >= 0, negative, "Daily", p.Daily)
	check(p.Weekly >= 0, negative, "Weekly", p.Weekly)
	check(p.MaxBytes >= 0, negative, "MaxBytes", p.MaxBytes)
	for i, b := range p.Best {
		check(b.Metric != "", "Best[%d] has no Metric: name the one to rank by", i)
		check(b.N > 0, "Best[%d].N is %d: keep at least 1", i, b.N)
	}
	for i, m := range p.Moves {
		check(m.To.depth() > 0, "Moves[%d].To is %q: use cool, cold or archive", i, m.To)
		check(m.After >= 0, negative, fmt.Sprintf("Moves[%d].After", i), m.After)
		check(m.Idle >= 0, negative, fmt.Sprintf("Moves[%d].Idle", i), m.Idle)
		check(m.After != 0 || m.Idle != 0, "Moves[%d] is never due: set After or Idle", i)
	}
	if len(problems) > 0 {
		return errors.New("invalid retention policy: " + strings.Join(problems, "; "))
	}
	return nil
}

// IsZero reports whether p has no rule of any kind.
func (p Policy) IsZero() bool {
	return !p.hasKeepRule() && p.MaxBytes == 0 && len(p.Moves) == 0
}

func (p Policy) hasKeepRule() bool {
	return p.Last != 0 || p.EverySteps != 0 || len(p.Best) != 0 ||
		p.ModifiedWithin != 0 || p.AccessedWithin != 0 ||
		p.Hourly != 0 || p.Daily != 0 || p.Weekly != 0
}

// UsesAccess reports whether any rule reads [Checkpoint.Accessed]. If none does,
// the caller need not look access times up.
func (p Policy) UsesAccess() bool {
	return p.AccessedWithin != 0 || slices.ContainsFunc(p.Moves, func(m Move) bool { return m.Idle != 0 })
}

// String describes p in one line, such as "keep last 3, every 1000 steps".
func (p Policy) String() string {
	var keep []string
	add := func(on bool, rule string) {
		if on {
			keep = append(keep, rule)
		}
	}
	add(!p.hasKeepRule(), "everything")
	add(p.Last != 0, fmt.Sprintf("last %d", p.Last))
	add(p.EverySteps != 0, fmt.Sprintf("every %d steps", p.EverySteps))
	for _, b := range p.Best {
		keep = append(keep, b.describe())
	}
	add(p.ModifiedWithin != 0, "modified within "+span(p.ModifiedWithin))
	add(p.AccessedWithin != 0, "accessed within "+span(p.AccessedWithin))
	add(p.Hourly != 0, fmt.Sprintf("%d hourly", p.Hourly))
	add(p.Daily != 0, fmt.Sprintf("%d daily", p.Daily))
	add(p.Weekly != 0, fmt.Sprintf("%d weekly", p.Weekly))

	parts := []string{"keep " + strings.Join(keep, ", ")}
	if p.MaxBytes != 0 {
		parts = append(parts, "at most "+size(p.MaxBytes))
	}
	for _, m := range p.Moves {
		parts = append(parts, m.describe())
	}
	return strings.Join(parts, "; ")
}

func (b Best) describe() string {
	if b.Max {
		return fmt.Sprintf("best %d by highest %s", b.N, b.Metric)
	}
	return fmt.Sprintf("best %d by lowest %s", b.N, b.Metric)
}

func (m Move) describe() string {
	var when []string
	if m.After != 0 {
		when = append(when, "after "+span(m.After))
	}
	if m.Idle != 0 {
		when = append(when, "when idle for "+span(m.Idle))
	}
	return fmt.Sprintf("move to %s %s", m.To, strings.Join(when, " or "))
}
