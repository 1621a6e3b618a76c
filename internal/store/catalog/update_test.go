package catalog

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// reset goes through a new generation of the stored catalog.
func reset(t *testing.T, store tier.Store) *Catalog {
	t.Helper()
	launch := ToolLaunch("")
	c, err := Update(t.Context(), store, func(c *Catalog) error { return c.Reset(launch) })
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestUpdateStartsAgainAfterAFailedSwap(t *testing.T) {
	for name, test := range map[string]struct {
		firstSwap  func(t *testing.T, store tier.Store, swap func() error) error
		generation int64
		swaps      int
	}{
		"its reply is lost": {generation: 1, swaps: 1, firstSwap: func(_ *testing.T, _ tier.Store, swap func() error) error {
			return errors.Join(swap(), errors.New("the reply was lost"))
		}},
		"another writer comes first": {generation: 2, swaps: 2, firstSwap: func(t *testing.T, store tier.Store, swap func() error) error {
			reset(t, store)
			return swap()
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, swaps := memstore.New(), 0
			c := reset(t, memstore.Intercept(store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
				if op.Kind != memstore.OpSwap {
					return do(ctx)
				}
				swaps++
				if swaps > 1 {
					return do(ctx)
				}
				return test.firstSwap(t, store, func() error { return do(ctx) })
			}))
			if c.Generation != test.generation || swaps != test.swaps {
				t.Errorf("%s: generation %d after %d swaps, want %d after %d", name, c.Generation, swaps, test.generation, test.swaps)
			}
		})
	}
}

func TestAChangeThatFailsIsNotStored(t *testing.T) {
	store := memstore.New()
	old := reset(t, store).Term()
	_, err := Update(t.Context(), store, func(c *Catalog) error {
		c.Begin(ToolLaunch(""))
		return c.Check(old)
	})
	c, loadErr := Load(t.Context(), store)
	if !errors.Is(err, fault.ErrFenced) || loadErr != nil || c.Term() != old {
		t.Errorf("got %v, and then %+v, %v", err, c, loadErr)
	}
}

func TestACatalogThatHasGoneBackOrVanishedIsLost(t *testing.T) {
	store := memstore.New()
	reset(t, store)
	backup, _ := store.Get(format.CatalogName)
	c := reset(t, store)
	store.Put(c.Locate(format.ID{Generation: 2, Seq: 1}).Shard(0), nil)
	follower := Follower{Store: store}
	if _, err := follower.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantLost := func(_ *Catalog, err error) {
		t.Helper()
		if !errors.Is(err, fault.ErrLostCatalog) {
			t.Errorf("got %v, want ErrLostCatalog", err)
		}
	}

	store.Put(format.CatalogName, backup)
	wantLost(follower.Load(t.Context()))
	wantLost(LoadForWrite(t.Context(), store))

	if err := store.Remove(t.Context(), format.CatalogName); err != nil {
		t.Fatal(err)
	}
	wantLost(follower.Load(t.Context()))
	wantLost(Load(t.Context(), store))
}
