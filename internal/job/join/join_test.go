package join

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// joinAll starts a process for each of the given ranks, and returns how each fared.
func joinAll(t *testing.T, store tier.Store, world int, ranks ...int) ([]Joined, []error) {
	joined, errs := make([]Joined, len(ranks)), make([]error, len(ranks))
	var wg sync.WaitGroup
	for i, rank := range ranks {
		m := Member{
			Store: store, Rank: rank, World: world, Spool: func(uuid.UUID) *spool.Spool { return nil },
			Logger: slog.New(slog.DiscardHandler), Timeout: time.Minute, DrainTimeout: time.Minute,
		}
		wg.Go(func() { joined[i], errs[i] = m.Join(t.Context()) })
	}
	wg.Wait()
	for _, j := range joined {
		if j.Pulse != nil {
			t.Cleanup(j.Pulse.Stop)
		}
	}
	return joined, errs
}

func TestEachLaunchRunsAGenerationThatFencesTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New()
		first, firstErrs := joinAll(t, store, 2, 0, 1)
		second, errs := joinAll(t, store, 3, 0, 1, 2)
		if err := errors.Join(append(firstErrs, errs...)...); err != nil {
			t.Fatal(err)
		}
		for rank, j := range second {
			if cat := j.Catalog; cat.Term() != second[0].Catalog.Term() || cat.Generation != 2 || cat.Phase != catalog.Running {
				t.Errorf("rank %d joined generation %d, which is %s", rank, cat.Generation, cat.Phase)
			}
		}
		if err := second[0].Catalog.Check(first[0].Catalog.Term()); !errors.Is(err, fault.ErrFenced) {
			t.Errorf("the first launch gets %v, and is not fenced", err)
		}
	})
}

func TestAMissingRankIsNamedAndNothingIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New()
		_, errs := joinAll(t, store, 3, 0, 2)
		for _, err := range errs {
			if !errors.Is(err, fault.ErrTimeout) || !strings.Contains(err.Error(), "rank 1 of 3") {
				t.Errorf("got %v, want a timeout that names rank 1", err)
			}
		}
		cat, err := catalog.Load(t.Context(), store)
		if err != nil || cat.Phase != catalog.Forming || cat.Floor.Generation != 0 {
			t.Errorf("the catalog is %+v, %v; want it forming, with its floor where it was", cat, err)
		}
	})
}

func TestOneOfTwoProcessesGetsASeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, errs := joinAll(t, memstore.New(), 2, 0, 1, 1)
		if errs[0] != nil || (errs[1] == nil) == (errs[2] == nil) {
			t.Errorf("got %v, want exactly one of the two claims to rank 1 to fail", errs)
		}
	})
}
