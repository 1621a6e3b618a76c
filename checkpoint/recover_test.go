package checkpoint_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

func (s *site) repair() {
	s.Helper()
	if _, repaired, err := checkpoint.Repair(s.ctx, s.store, s.runOptions()); err != nil || !repaired {
		s.Fatalf("repaired is %v, with error %v", repaired, err)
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

func TestARestoreNeverPassesOverTheArchiveInSilence(t *testing.T) {
	onSite(t, func(s *site) {
		s.store.SetRehydration(10 * time.Hour)
		s.config.Transfer.FullUploads = true
		s.history(2, 1, 2, 3)
		s.ok(second(s.run().Pin(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "milestone"})))
		time.Sleep(40 * day)
		s.prune(retention.Policy{Moves: []retention.Move{{To: retention.Archive, After: 30 * day}}})
		s.flip("1-3/rank-0.shard", 0)
		s.loseDisks()

		m := s.launch(2)
		from, errs := m.tryRestore()
		s.ok(errs...)
		if f := from[1]; f.Step != 1 || len(f.Skipped) != 2 || f.Skipped[1].Status != checkpoint.StatusArchived {
			s.Errorf("restored step %d, and skipped %+v", f.Step, f.Skipped)
		}
		s.ok(second(s.run().Rehydrate(s.ctx, checkpoint.AtStep(2))))
		_, errs = m.tryRestore()
		s.all(errs, checkpoint.ErrArchived, "rehydrate")

		time.Sleep(day)
		s.ok(second(s.run().Rehydrate(s.ctx, checkpoint.AtStep(2))))
		m.restore(2)
	})
}

func TestArchivedRowsRehydrateAtOnceInAStoreWithoutTiers(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		time.Sleep(40 * day)
		s.prune(retention.Policy{Moves: []retention.Move{{To: retention.Archive, After: 30 * day}}})
		if c := s.list()[0]; c.Status != checkpoint.StatusArchived {
			s.Fatalf("it is %s", c.Status)
		}
		plain := memstore.New()
		for _, name := range s.store.Names() {
			data, _ := s.store.Get(name)
			plain.Put(name, data)
		}
		run, err := checkpoint.OpenRun(s.ctx, struct{ tier.Store }{plain}, s.runOptions())
		s.ok(err)
		if c, err := run.Rehydrate(s.ctx, checkpoint.AtStep(1)); err != nil || c.Status != checkpoint.StatusOK {
			s.Errorf("it is %s, with error %v", c.Status, err)
		}
	})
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

func TestARestoreThatOneRankCancelsLeavesTheNextInStep(t *testing.T) {
	onSite(t, func(s *site) {
		for range 20 { // a free turn and an ended context race
			s := newSite(s.T)
			m := s.launch(2)
			ended, cancel := context.WithCancel(s.ctx)
			cancel()
			m.each(func(job *checkpoint.Job) error {
				_, state := model(job, 0)
				_, _, err := job.Restore([]context.Context{s.ctx, ended}[job.Rank()], state)
				return err
			})
			m.restore(0).commit(1, 2)
			m.restore(2).close()
		}
	})
}
