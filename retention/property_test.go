package retention_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/retention"
)

const day = 24 * time.Hour

var classes = []retention.Class{retention.Hot, retention.Cool, retention.Cold, retention.Archive}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomPolicy(r *rand.Rand) retention.Policy {
	count := func() int { return pick(r, 0, 0, 0, 0, 0, 0, 1, 2, 3, math.MaxInt) }
	within := func() time.Duration { return pick(r, 0, 0, 0, 0, 0, time.Hour, 40*day, math.MaxInt64) }
	p := retention.Policy{
		Last: count(), Hourly: count(), Daily: count(), Weekly: count(), EverySteps: int64(count()),
		ModifiedWithin: within(), AccessedWithin: within(), MaxBytes: pick[int64](r, 0, 0, 1, 100, 400),
	}
	for range pick(r, 0, 0, 1, 2) {
		p.Best = append(p.Best, retention.Best{Metric: pick(r, "a", "b"), N: 1 + r.IntN(3), Max: r.IntN(2) == 0, Unscored: r.IntN(4) - 1})
	}
	for range r.IntN(3) {
		p.Moves = append(p.Moves, retention.Move{To: pick(r, classes[1:]...), After: within(), Idle: pick(r, 1, 20*day)})
	}
	return p
}

// randomRun has steps and clocks that say nothing of commit order.
func randomRun(r *rand.Rand, n int) []retention.Checkpoint {
	when := func() time.Time {
		return pick(r, time.Time{}, now.Add(-pick(r, time.Minute, time.Hour, 4*day)*time.Duration(r.IntN(100)-5)), now.Add(-time.Duration(r.IntN(400))*day))
	}
	run := make([]retention.Checkpoint, n)
	for i := range run {
		run[i] = retention.Checkpoint{
			Step: r.Int64N(20), Modified: when(), Accessed: when(), Moved: when(),
			Metrics:  map[string]float64{pick(r, "a", "b", "c"): pick(r, 0, 1, r.Float64(), math.NaN(), math.Inf(-1))},
			Pins:     pick(r, nil, nil, nil, nil, nil, nil, []string{"pin"}),
			Unusable: pick(r, "", "", "", "", "damaged", "rejected"),
			Class:    pick(r, "", pick(r, classes...)),
			Diverged: r.IntN(3) == 0, History: r.Int64N(2),
		}
		for range r.IntN(4) {
			run[i].Extents = append(run[i].Extents, retention.Extent{Key: strconv.Itoa(r.IntN(n)), Bytes: r.Int64N(50)})
		}
	}
	return run
}

// protected restates the package's promise, without its code.
func protected(run []retention.Checkpoint, i int) bool {
	good := func(c retention.Checkpoint) bool { return c.Unusable == "" }
	restorable := func(c retention.Checkpoint) bool { return good(c) && c.Class != retention.Archive }
	sound := func(c retention.Checkpoint) bool { return good(c) && !c.Diverged }
	wayBack := func(c retention.Checkpoint) bool { return restorable(c) && !c.Diverged }
	c, newer := run[i], run[i+1:]
	return len(c.Pins) > 0 || !slices.ContainsFunc(run, good) ||
		c.Unusable != "rejected" && !slices.ContainsFunc(newer, good) ||
		restorable(c) && !slices.ContainsFunc(newer, restorable) ||
		sound(c) && !slices.ContainsFunc(newer, sound) ||
		wayBack(c) && !slices.ContainsFunc(newer, wayBack)
}

func totalBytes(run []retention.Checkpoint) (total int64) {
	largest := map[string]int64{}
	for _, c := range run {
		for _, e := range c.Extents {
			largest[e.Key] = max(largest[e.Key], e.Bytes)
		}
	}
	for _, n := range largest {
		total += n
	}
	return total
}

func TestProperties(t *testing.T) {
	var removals, moves int
	for seed := range uint64(4000) {
		r := rand.New(rand.NewPCG(seed, 0))
		p, run := randomPolicy(r), randomRun(r, r.IntN(20))
		check := func(ok bool, format string, args ...any) {
			if !ok {
				t.Fatalf("seed %d, policy %q: %s", seed, p, fmt.Sprintf(format, args...))
			}
		}
		check(p.Validate() == nil, "invalid")

		var safe, kept, moved []retention.Checkpoint
		for i, d := range p.Apply(now, run) {
			c := run[i]
			check(len(d.Reasons) > 0, "#%d has no reason", i)
			if protected(run, i) {
				check(d.Keep && d.MoveTo != retention.Archive, "#%d is protected: %v", i, d)
				safe = append(safe, c)
			}
			if !d.Keep {
				check(d.MoveTo == "", "#%d is both removed and moved", i)
				removals++
				continue
			}
			kept = append(kept, c)
			if d.MoveTo != "" {
				check(slices.Index(classes, d.MoveTo) > max(0, slices.Index(classes, c.Class)), "#%d moves warmer", i)
				c.Class, c.Moved = d.MoveTo, now
				moves++
			}
			moved = append(moved, c)
		}
		check(p.MaxBytes == 0 || totalBytes(kept) <= max(p.MaxBytes, totalBytes(safe)), "%d bytes kept", totalBytes(kept))
		for _, survivors := range [][]retention.Checkpoint{kept, moved} {
			for i, d := range p.Apply(now, survivors) {
				check(d.Keep, "a second pass removes survivor #%d: %v", i, d.Reasons)
			}
		}
	}
	if removals < 1000 || moves < 1000 {
		t.Errorf("only %d removals and %d moves were tried", removals, moves)
	}
}

func BenchmarkApply(b *testing.B) {
	p := retention.Policy{
		Last: 3, EverySteps: 2, Best: []retention.Best{{Metric: "a", N: 5}}, Daily: 30, AccessedWithin: 90 * day,
		MaxBytes: 200_000, Moves: []retention.Move{{To: retention.Cool, After: 30 * day}},
	}
	for _, n := range []int{1000, 10_000, 100_000} {
		run := randomRun(rand.New(rand.NewPCG(1, 0)), n)
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				p.Apply(now, run)
			}
		})
	}
}
