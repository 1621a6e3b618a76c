package upkeep_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"testing"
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

func archiveAfterAnHour() retention.Policy {
	return retention.Policy{Moves: []retention.Move{{To: retention.Archive, After: time.Hour}}}
}

// wantArchived checks, for each name, whether the object is in the archive.
func wantArchived(r *testrun.Run, names map[string]bool) {
	r.Helper()
	for name, want := range names {
		infos, err := object.List(r.Context(), r.Store, path.Dir(name))
		r.OK(err)
		got := false
		for _, info := range infos {
			got = got || info.Name == path.Base(name) && info.Class == tier.Archive
		}
		if got != want {
			r.Errorf("%s is archived: %v, want %v", name, got, want)
		}
	}
}

func TestACheckpointGoesToTheArchiveAndComesBack(t *testing.T) {
	test(t, 2, func(r *testrun.Run) {
		save := r.Save(1)
		r.Store.SetRehydration(10 * time.Hour)
		time.Sleep(2 * time.Hour)
		prune(r, r.Store, archiveAfterAnHour())
		wantArchived(r, map[string]bool{save.Shard(0): true, save.Path(format.ManifestFile): false, r.Save(2).Shard(0): false})

		for _, restorable := range []bool{false, false, true} {
			cat := r.Catalog()
			r.OK(upkeep.Rehydrate(r.Context(), r.Store, cat, cat.Row(save.ID)))
			if row := r.Catalog().Row(save.ID); row.Restorable() != restorable {
				r.Fatalf("the row is %+v, want restorable: %v", row, restorable)
			}
			time.Sleep(6 * time.Hour)
		}
		wantArchived(r, map[string]bool{save.Shard(0): false})
	})
}

func TestALentShardIsArchivedOnlyWhenItsLastHotUserHasGone(t *testing.T) {
	test(t, 0, func(r *testrun.Run) {
		r.Commit(testrun.Shard{Seq: 1, State: testrun.Frozen()})
		time.Sleep(2 * time.Hour)
		r.Commit(testrun.Shard{Seq: 2, State: testrun.Frozen()}, testrun.Shard{Seq: 3})
		prune(r, r.Store, archiveAfterAnHour())
		wantArchived(r, map[string]bool{r.Save(1).Shard(0): false})

		cat := r.Catalog()
		cat.Prune(map[format.ID]bool{r.Save(2).ID: true}, nil, time.Now())
		r.OK(upkeep.Tidy(r.Context(), r.Store, cat))
		wantArchived(r, map[string]bool{r.Save(1).Shard(0): true})
	})
}

func TestARefusedMoveLeavesACheckpointRestorable(t *testing.T) {
	for _, refusal := range []error{errors.ErrUnsupported, tier.ErrDenied, tier.ErrProtected} {
		t.Run(refusal.Error(), func(t *testing.T) {
			test(t, 2, func(r *testrun.Run) {
				if row := archiveExcept(r, r.Save(1).Dir(), refusal); !row.Restorable() || row.Moving {
					r.Errorf("the row is %+v", row)
				}
			})
		})
	}
}

func TestAMoveThatMayHaveLandedIsNotUndone(t *testing.T) {
	t.Run("no answer", func(t *testing.T) {
		test(t, 2, func(r *testrun.Run) {
			if row := archiveExcept(r, r.Save(1).Dir(), errors.New("timed out")); row.Restorable() || !row.Moving {
				r.Errorf("the row is %+v", row)
			}
		})
	})
	t.Run("only its repeat is refused", func(t *testing.T) {
		test(t, 2, func(r *testrun.Run) {
			if row := archiveExcept(r, r.Save(1).Dir(), errLanded); row.Restorable() {
				r.Errorf("the row is %+v", row)
			}
		})
	})
	t.Run("a lender has moved", func(t *testing.T) {
		test(t, 0, func(r *testrun.Run) {
			r.Commit(testrun.Shard{Seq: 1, State: testrun.Frozen()}, testrun.Shard{Seq: 2, State: testrun.Frozen()}, testrun.Shard{Seq: 3})
			archiveExcept(r, r.Save(2).Dir(), tier.ErrDenied)
			if row := r.Catalog().Row(r.Save(2).ID); len(row.Borrows) == 0 || row.Restorable() {
				r.Errorf("the row is %+v", row)
			}
		})
	})
}

var errLanded = fmt.Errorf("%w, after it had landed", tier.ErrDenied)

// archiveExcept archives what it can, while moves in one directory fail. It returns the first row.
func archiveExcept(r *testrun.Run, dir string, failure error) *catalog.Row {
	store := memstore.Intercept(r.Store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		if op.Kind == memstore.OpClass && path.Dir(op.Name) == dir {
			if errors.Is(failure, errLanded) {
				return errors.Join(do(ctx), failure)
			}
			return failure
		}
		return do(ctx)
	})
	time.Sleep(2 * time.Hour)
	_, cat, err := upkeep.Prune(r.Context(), store, new(archiveAfterAnHour()), false)
	r.OK(err)
	if err := upkeep.Tidy(r.Context(), store, cat); !errors.Is(err, failure) {
		r.Errorf("got %v, want %v", err, failure)
	}
	return r.Catalog().Row(r.Save(1).ID)
}
