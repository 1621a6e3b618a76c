package retention

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

func (pl *plan) applyKeepRules() {
	if !pl.hasKeepRule() {
		for _, r := range pl.all {
			w := worthUnusable
			if r.good() {
				w = worthRecent
			}
			r.keep(w, forever, "the policy has no keep rule")
		}
		return
	}
	pl.keepLast()
	pl.keepSteps()
	for _, b := range pl.Best {
		pl.keepBest(b)
	}
	pl.keepRecent()
	pl.keepPeriods("hourly", pl.Hourly, time.Hour, "2006-01-02 15:04")
	pl.keepPeriods("daily", pl.Daily, day, time.DateOnly)
	pl.keepPeriods("weekly", pl.Weekly, 7*day, "week of 2006-01-02")
}

func (pl *plan) keepLast() {
	restorable := 0 // among the newer ones
	for i, r := range pl.good {
		switch {
		case i < pl.Last:
			r.keep(worthLast, times(pl.Last-i, pl.pace), fmt.Sprintf("last %d", pl.Last))
		case restorable < pl.Last && r.restorable():
			r.keep(worthLast, 0, fmt.Sprintf("last %d outside the archive", pl.Last))
			r.standIn = times(pl.Last-restorable, pl.pace)
		}
		if r.restorable() {
			restorable++
		}
	}
}

func (pl *plan) keepSteps() {
	if pl.EverySteps == 0 {
		return
	}
	for _, r := range pl.good {
		if r.Step%pl.EverySteps == 0 {
			r.keep(worthStep, forever, fmt.Sprintf("every %d steps", pl.EverySteps))
		}
	}
}

func (pl *plan) keepBest(b Best) {
	type score struct {
		row   *row
		value float64
	}
	var scores []score
	waiting := cmp.Or(b.Unscored, defaultUnscored)
	for _, r := range pl.good {
		if v, ok := r.Metrics[b.Metric]; ok {
			scores = append(scores, score{r, v})
		} else if waiting > 0 {
			r.keep(worthRecent, times(waiting, pl.pace), "waiting to be scored by "+b.Metric)
			waiting--
		}
	}

	// cmp.Compare puts NaN below every number, so sort in descending order of
	// merit. The sort is stable, which leaves the newer of two equals first.
	sign := -1.0
	if b.Max {
		sign = 1
	}
	slices.SortStableFunc(scores, func(x, y score) int { return cmp.Compare(sign*y.value, sign*x.value) })
	inNewest := 0 // how many so far are of the newest history
	for i, s := range scores {
		place, among := i+1, ""
		if s.row.History == pl.good[0].History {
			inNewest++
			if place > b.N {
				place, among = inNewest, " since starting over"
			}
		}
		if place <= b.N {
			s.row.keep(worthBest, forever, fmt.Sprintf("%s%s (#%d: %.6g)", b.describe(), among, place, s.value))
			s.row.bestRank = min(place, cmp.Or(s.row.bestRank, math.MaxInt))
		}
	}
}

func (pl *plan) keepRecent() {
	for _, r := range pl.good {
		if left := pl.ModifiedWithin - r.age(pl.now); pl.ModifiedWithin > 0 && left >= 0 {
			r.keep(worthRecent, left, "modified within "+span(pl.ModifiedWithin))
		}
		if left := pl.AccessedWithin - r.idle(pl.now); pl.AccessedWithin > 0 && left >= 0 {
			r.keep(worthRecent, left, "accessed within "+span(pl.AccessedWithin))
		}
	}
}

// keepPeriods keeps the newest checkpoint of each of the last n periods that have one.
func (pl *plan) keepPeriods(rule string, n int, period time.Duration, layout string) {
	if n == 0 {
		return
	}
	newest := make(map[int64]*row) // by the start of the period
	for _, r := range pl.good {
		t := r.Modified
		if t.After(pl.now) {
			t = pl.now // or a clock that ran ahead would use up the n periods
		}
		// Truncate counts from the zero time, which is a Monday's midnight in UTC.
		if start := t.Truncate(period).Unix(); newest[start] == nil {
			newest[start] = r
		}
	}
	starts := slices.Sorted(maps.Keys(newest))
	slices.Reverse(starts)
	for i, start := range starts[:min(n, len(starts))] {
		label := time.Unix(start, 0).UTC().Format(layout)
		newest[start].keep(worthPeriod, times(n-i, max(period, pl.pace)), fmt.Sprintf("%s (%s)", rule, label))
	}
}

// times returns n*d for a positive n, or forever if that overflows.
func times(n int, d time.Duration) time.Duration {
	if d > forever/time.Duration(n) {
		return forever
	}
	return time.Duration(n) * d
}
