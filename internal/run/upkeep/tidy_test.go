package upkeep_test

import (
	"context"
	"errors"
	"testing"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/internal/testkit/testrun"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// wantStored checks, for each name, whether the store has it.
func wantStored(r *testrun.Run, names map[string]bool) {
	r.Helper()
	for name, want := range names {
		if _, got := r.Store.Get(name); got != want {
			r.Errorf("%s is stored: %v, want %v", name, got, want)
		}
	}
}

func TestTidyDeletesOnlyGarbage(t *testing.T) {
	test(t, 0, func(r *testrun.Run) {
		r.Commit(testrun.Shard{Seq: 1})
		r.Upload(testrun.Shard{Seq: 2})
		r.Commit(testrun.Shard{Seq: 3, State: testrun.Frozen()}, testrun.Shard{Seq: 4, State: testrun.Frozen()})
		r.Upload(testrun.Shard{Seq: 5})
		r.Store.Put(r.Save(1).Path("notes.txt"), []byte("mine"))

		prune(r, r.Store, retention.Policy{Last: 1})
		wantStored(r, map[string]bool{
			r.Save(1).Shard(0):                  false, // pruned
			r.Save(1).Path(format.ManifestFile): false,
			r.Save(1).Path("notes.txt"):         true,  // not Cairn's
			r.Save(2).Shard(0):                  false, // abandoned
			r.Save(3).Shard(0):                  true,  // pruned, but lent to 4
			r.Save(3).Path(format.ManifestFile): false,
			r.Save(4).Shard(0):                  true, // listed
			r.Save(4).Path(format.ManifestFile): true,
			r.Save(5).Shard(0):                  true, // pending
		})
	})
}

func TestShardsStayUntilTheirManifestHasGone(t *testing.T) {
	test(t, 3, func(r *testrun.Run) {
		_, cat, err := upkeep.Prune(r.Context(), r.Store, &retention.Policy{Last: 1}, false)
		r.OK(err)
		store := memstore.Intercept(r.Store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
			if op.Kind == memstore.OpRemove && op.Name == r.Save(1).Path(format.ManifestFile) {
				return tier.ErrProtected
			}
			return do(ctx)
		})
		if err := upkeep.Tidy(r.Context(), store, cat); !errors.Is(err, tier.ErrProtected) {
			r.Errorf("got %v, want ErrProtected", err)
		}
		wantStored(r, map[string]bool{r.Save(1).Shard(0): true, r.Save(2).Shard(0): false})

		r.OK(upkeep.Tidy(r.Context(), r.Store, cat))
		wantStored(r, map[string]bool{r.Save(1).Shard(0): false})
	})
}

func TestTidyDeletesTheMessagesOfEarlierGenerations(t *testing.T) {
	test(t, 0, func(r *testrun.Run) {
		old := group.Group{Store: r.Store, Term: r.Term}
		r.Launch()
		current := group.Group{Store: r.Store, Term: r.Term}
		r.OK(group.Post(r.Context(), old, old.VoteName("seat"), 1))
		r.OK(group.Post(r.Context(), current, current.VoteName("seat"), 1))

		r.OK(upkeep.Tidy(r.Context(), r.Store, r.Catalog()))
		generations, err := catalog.ListGroups(r.Context(), r.Store, r.Term.Run)
		if err != nil || len(generations) != 1 || generations[0] != r.Term.Generation {
			r.Errorf("the generations with messages are %v (%v)", generations, err)
		}
	})
}

func TestAFullStoreIsRidOfGarbageAndTriedAgain(t *testing.T) {
	test(t, 0, func(r *testrun.Run) {
		r.Upload(testrun.Shard{Seq: 1})
		r.Commit(testrun.Shard{Seq: 2})
		full := memstore.Intercept(r.Store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
			if _, hasGarbage := r.Store.Get(r.Save(1).Shard(0)); hasGarbage && op.Kind == memstore.OpSwap {
				return tier.ErrNoSpace
			}
			return do(ctx)
		})
		_, err := upkeep.UpdateMakingRoom(r.Context(), full, func(c *catalog.Catalog) error { return c.Close(r.Term) })
		r.OK(err)
		wantStored(r, map[string]bool{r.Save(2).Shard(0): true})
	})
}
