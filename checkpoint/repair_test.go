package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about a catalog that is lost, corrupt or older than the saves beside it,
// and about Repair.

func (s *site) repair() {
	s.Helper()
	if _, repaired, err := checkpoint.Repair(s.ctx, s.store, s.runOptions()); err != nil || !repaired {
		s.Fatalf("repaired is %v, with error %v", repaired, err)
	}
}

func TestALostCatalogStopsJoinUntilItIsRepaired(t *testing.T) {
	for name, lose := range map[string]func(s *site, old []byte){
		"deleted": func(s *site, _ []byte) { s.ok(s.store.Remove(s.ctx, "catalog")) },
		"flipped": func(s *site, _ []byte) { s.flip("catalog", 200) },
		"emptied": func(s *site, _ []byte) { s.store.Put("catalog", nil) },
		"stale":   func(s *site, old []byte) { s.store.Put("catalog", old) },
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(2, 1)
				old, _ := s.store.Get("catalog")
				m := s.launch(2).restore(1)
				m.commit(2, 3)
				m.close()
				s.flip("2-2/rank-1.shard", 0)
				lose(s, old)

				s.watch(func(op memstore.Op) {
					if op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap || op.Kind == memstore.OpRemove {
						s.Errorf("%s %s", op.Kind, op.Name)
					}
				})
				s.is(second(s.join(0, 1)), checkpoint.ErrLostCatalog, "cairn repair")
				s.heal()

				list, repaired, err := checkpoint.Repair(s.ctx, s.store, s.runOptions())
				s.ok(err)
				if !repaired || len(list) != 3 || list[1].Status != checkpoint.StatusOK || list[2].Status != checkpoint.StatusDamaged || len(list[0].Pins) != 1 {
					s.Fatalf("repaired to %+v", list)
				}
				if _, again, err := checkpoint.Repair(s.ctx, s.store, s.runOptions()); again || err != nil {
					s.Errorf("repaired a sound catalog: %v", err)
				}
				if id := s.launch(2).restore(2).commit(3); id.Generation <= 3 {
					s.Errorf("the next save is %s", id)
				}
			})
		})
	}
}

func TestAnOlderCatalogOfTheSameGenerationIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		before []int64
		keep   int
		want   []int64
	}{
		"its rows are pruned":   {[]int64{1, 2}, 2, []int64{5, 6}},
		"it has no rows":        {nil, 2, []int64{5, 6}},
		"nothing was ever lost": {[]int64{1, 2, 3, 4}, 0, []int64{1, 2, 3, 4, 5, 6}},
	} {
		for _, full := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				onSite(t, func(s *site) {
					s.config.Keep.Last, s.config.Transfer.FullUploads = c.keep, full
					m := s.launch(2)
					m.commit(c.before...)
					old, _ := s.store.Get("catalog")
					m.commit([]int64{1, 2, 3, 4, 5, 6}[len(c.before):]...)
					m.close()
					s.store.Put("catalog", old)
					s.loseDisks()

					s.is(second(s.join(0, 1)), checkpoint.ErrLostCatalog, "cairn repair")
					s.is(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{})), checkpoint.ErrLostCatalog)
					s.repair()
					s.wantSteps(c.want...)
					s.launch(2).restore(6)
				})
			})
		}
	}
}

func TestAnOlderCatalogStopsALiveJob(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		old, _ := s.store.Get("catalog")
		m.commit(2, 3)
		s.store.Put("catalog", old)
		m.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, 4, checkpoint.SaveOptions{})) })
		settle()
		s.is(m.jobs[0].Stats().Err, checkpoint.ErrLostCatalog)
		m.crash()
		s.repair()
		if steps := s.steps(); len(steps) < 3 || !slices.Equal(steps[:3], []int64{1, 2, 3}) {
			s.Errorf("steps %v are left", steps)
		}
		s.verify()
	})
}

func TestASalvagedSaveShowsAnOlderCatalogUp(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 1
		m := s.launch(2)
		old, _ := s.store.Get("catalog")
		m.commit(1, 2)
		m.saveWith(3, checkpoint.SaveOptions{LocalOnly: true})
		m.crash()
		s.launch(2).restore(3).close()
		s.ok(second(s.run().Rollback(s.ctx, checkpoint.Latest()))) // so that no message is left
		s.prune(retention.Policy{Last: 1})
		s.store.Put("catalog", old)
		s.is(second(s.join(0, 1)), checkpoint.ErrLostCatalog)
	})
}

func TestNothingIsDeletedByAStaleCatalog(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		old, _ := s.store.Get("catalog")
		s.launch(1).restore(2).commit(3)
		s.store.Put("catalog", old)
		s.is(second(s.run().Remove(s.ctx, checkpoint.AtStep(1))), checkpoint.ErrLostCatalog)
		s.is(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 1}})), checkpoint.ErrLostCatalog)
	})
}

func TestNoSaveIsAbandonedInAnOlderCatalog(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		m.commit(1)
		old, _ := s.store.Get("catalog")
		m.commit(2, 3)
		s.store.Put("catalog", old)
		s.is(second(m.jobs[0].Save(s.ctx, 4, shard.State{"w": shard.Tensor([]int{4})})), shard.ErrInvalid)
		s.is(m.jobs[0].Close(), checkpoint.ErrAbandoned)
		if now, _ := s.store.Get("catalog"); !bytes.Equal(now, old) {
			s.Errorf("raised the floor over checkpoints that the catalog does not list: %s", now)
		}
	})
}

func TestHugeCatalogIsRefusedUnreadAndRepaired(t *testing.T) {
	onSite(t, func(s *site) {
		root := s.TempDir()
		store := dirstore.New(memfs.Intercept(vfs.OS{}, func(op memfs.Op) error {
			if op.Kind == memfs.OpRead && strings.Contains(op.Path, "catalog.record") && op.Off+op.Bytes > 1<<20 {
				return errors.New("the huge file is being read")
			}
			return nil
		}), root)
		m := s.launch(1, func(c *checkpoint.Config) { c.Store = store })
		m.commit(1)
		m.close()
		versions, err := filepath.Glob(filepath.Join(root, "catalog.record", "v-*"))
		s.ok(err)
		s.ok(os.Truncate(versions[0], limit.Catalog+1))

		s.is(second(checkpoint.OpenRun(s.ctx, store, s.runOptions())), checkpoint.ErrLostCatalog, "size limit", "cairn repair")
		_, _, err = checkpoint.Repair(s.ctx, store, s.runOptions())
		s.ok(err)
		s.launch(1, func(c *checkpoint.Config) { c.Store = store }).restore(1).close()
	})
}

func TestACheckpointRepairedUnreadKeepsWhatItBorrows(t *testing.T) {
	for _, how := range []string{"flipped", "archived"} {
		t.Run(how, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Keep.Last = 1
				s.history(2, 1, 2, 3)
				before := s.list()[0]
				if len(before.Borrows) == 0 {
					s.Fatal("it borrows nothing")
				}
				name, good := s.object("1-3/manifest")
				if how == "flipped" {
					s.flip("1-3/manifest", 30)
				} else {
					s.ok(s.store.SetClass(s.ctx, name, tier.Archive))
				}
				s.ok(s.store.Remove(s.ctx, "catalog"))
				s.repair()
				s.prune(retention.Policy{Last: 100})

				if how == "flipped" {
					s.store.Put(name, good)
				} else {
					s.ok(second(s.run().Rehydrate(s.ctx, checkpoint.WithID(before.ID))))
				}
				if c := s.list()[0]; c.Status != checkpoint.StatusDamaged {
					s.Errorf("it is %s before its step is known", c.Status)
				}
				s.verify()
				s.prune(retention.Policy{Last: 100})
				if c := s.list()[0]; c.World != 2 || !slices.Equal(c.Borrows, before.Borrows) {
					s.Errorf("it came back as %+v, and was %+v", c, before)
				}
				s.loseDisks()
				s.launch(2).restore(3)
			})
		})
	}
}

func TestAnUnreadCheckpointOutlivesItsListedLender(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		s.config.Transfer.FullUploads = true
		m := s.launch(2).restore(2)
		m.commit(3)
		m.close()
		name, good := s.object("1-2/manifest")
		s.flip("1-2/manifest", 30)
		s.ok(s.store.Remove(s.ctx, "catalog"))
		s.repair()
		s.ok(second(s.run().Unpin(s.ctx, checkpoint.AtStep(1), "repaired")))
		s.prune(retention.Policy{Last: 1})
		s.store.Put(name, good)
		s.verify()
		s.prune(retention.Policy{Last: 1})
		s.verify()
		s.wantSteps(2, 3)
	})
}

func TestAnUnreadCopyGoesBackToItsPlace(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		backup := newSite(s.T)
		for _, step := range []int64{2, 1} {
			s.ok(second(backup.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{Checkpoint: checkpoint.AtStep(step)})))
		}
		name, good := backup.object("2-1/manifest")
		backup.flip("2-1/manifest", 30)
		s.ok(backup.store.Remove(s.ctx, "catalog"))
		backup.repair()
		backup.store.Put(name, good)
		backup.verify()
		backup.wantSteps(1, 2)
	})
}

func TestARepairThatCannotTellWhetherItLandedSaysSo(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.store.Put(format.CatalogName, []byte("{"))
		var swapped atomic.Bool
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			switch {
			case swapped.Load():
				return errOutage
			case op.Kind == memstore.OpSwap: // Its reply is lost, and the store's own retry then conflicts.
				swapped.Store(true)
				return errors.Join(do(ctx), tier.ErrConflict)
			}
			return do(ctx)
		})
		_, _, err := checkpoint.Repair(s.ctx, s.client(-1), s.runOptions())
		s.is(err, errOutage, "try again")
		s.heal()
		s.wantSteps(1)
	})
}
