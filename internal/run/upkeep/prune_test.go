package upkeep_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/internal/testkit/testrun"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// test runs body on a fake clock, with a run that has the given number of checkpoints.
func test(t *testing.T, checkpoints int64, body func(*testrun.Run)) {
	synctest.Test(t, func(t *testing.T) {
		r := testrun.New(t)
		for seq := range checkpoints {
			r.Commit(testrun.Shard{Seq: seq + 1})
		}
		body(r)
	})
}

// prune prunes and tidies through a view of the run's store, and returns the plan.
func prune(r *testrun.Run, store tier.Store, policy retention.Policy) upkeep.Plan {
	r.Helper()
	plan, cat, err := upkeep.Prune(r.Context(), store, &policy, false)
	r.OK(err)
	r.OK(upkeep.Tidy(r.Context(), store, cat))
	return plan
}

func wantRemovals(r *testrun.Run, plan upkeep.Plan, want string) {
	r.Helper()
	var ids []string
	for i, d := range plan.Decisions {
		if !d.Keep {
			ids = append(ids, plan.Rows[i].ID.String())
		}
	}
	if got := strings.Join(ids, " "); got != want {
		r.Errorf("the plan removes %q, want %q", got, want)
	}
}

// atFirstSwap returns a view of the run's store in which hook handles the first swap.
func atFirstSwap(r *testrun.Run, hook func(swap func() error) error) tier.Store {
	first := true
	return memstore.Intercept(r.Store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		if op.Kind != memstore.OpSwap || !first {
			return do(ctx)
		}
		first = false
		return hook(func() error { return do(ctx) })
	})
}

func TestADryRunOnlyPlans(t *testing.T) {
	test(t, 3, func(r *testrun.Run) {
		plan, cat, err := upkeep.Prune(r.Context(), r.Store, &retention.Policy{Last: 1}, true)
		if err != nil || cat != nil {
			r.Fatalf("got %v and %v, want no catalog to tidy by", cat, err)
		}
		wantRemovals(r, plan, "1-1 1-2")
		r.WantRows("1-1 1-2 1-3")
	})
}

func TestAPinThatArrivesDuringAPruneHolds(t *testing.T) {
	test(t, 3, func(r *testrun.Run) {
		store := atFirstSwap(r, func(swap func() error) error {
			r.Update(func(c *catalog.Catalog) error { return c.Pin(r.Save(1).ID, catalog.Mark{Name: "keep"}, time.Now()) })
			return swap()
		})
		wantRemovals(r, prune(r, store, retention.Policy{Last: 1}), "1-2")
		r.WantRows("1-1 1-3")
	})
}

func TestAPruneWhoseReplyIsLostReportsWhatItRemoved(t *testing.T) {
	test(t, 3, func(r *testrun.Run) {
		store := atFirstSwap(r, func(swap func() error) error { return errors.Join(swap(), errors.New("the reply was lost")) })
		wantRemovals(r, prune(r, store, retention.Policy{Last: 1}), "1-1 1-2")
		r.WantRows("1-3")
	})
}

func TestAReaderPutsARemovalOff(t *testing.T) {
	test(t, 3, func(r *testrun.Run) {
		pin := catalog.Mark{Name: catalog.ReaderPin + "1", Expires: time.Now().Add(time.Minute)}
		r.Update(func(c *catalog.Catalog) error { return c.PinForReader(r.Save(1).ID, pin, time.Now()) })
		prune(r, r.Store, retention.Policy{Last: 1})
		r.WantRows("1-1 1-3")

		time.Sleep(time.Minute)
		prune(r, r.Store, retention.Policy{Last: 1})
		r.WantRows("1-3")
	})
}

func TestAReadThatOnlyTheStoreSawCountsAsAnAccess(t *testing.T) {
	for tracked, want := range map[bool]string{true: "1-1 1-3", false: "1-3"} {
		test(t, 3, func(r *testrun.Run) {
			r.Store.TrackAccess(tracked)
			time.Sleep(48 * time.Hour)
			_, err := object.ReadAll(r.Context(), r.Store, r.Save(1).Shard(0), format.MaxChunk)
			r.OK(err)
			if plan := prune(r, r.Store, retention.Policy{AccessedWithin: 24 * time.Hour}); plan.AccessUntracked == tracked {
				r.Errorf("AccessUntracked is %v", plan.AccessUntracked)
			}
			r.WantRows(want)
		})
	}
}

func TestRetainPrunesOnlyByAPolicyThatNeedsNoStore(t *testing.T) {
	test(t, 3, func(r *testrun.Run) {
		retain := func(policy retention.Policy) {
			r.Update(func(c *catalog.Catalog) error {
				upkeep.Retain(policy)(c)
				return nil
			})
		}
		time.Sleep(48 * time.Hour)
		retain(retention.Policy{AccessedWithin: 24 * time.Hour})
		r.WantRows("1-1 1-2 1-3")
		retain(retention.Policy{Last: 2})
		r.WantRows("1-2 1-3")
	})
}
