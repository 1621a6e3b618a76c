package checkpoint_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

func TestTrainingGoesOnThroughAnOutage(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.EverySteps, s.config.Keep.Last, s.config.SpoolSaves = 11, 100, 5
		m := s.launch(3)
		m.commit(1)
		s.fail(errOutage, everything)
		var ids []checkpoint.ID
		for step := int64(2); step <= 21; step++ {
			start := time.Now()
			ids = append(ids, m.save(step))
			if stall := time.Since(start); stall > 50*time.Millisecond {
				s.Fatalf("step %d stalled for %s", step, stall)
			}
			if files := s.disks[1].Files(); len(files) > 5 {
				s.Fatalf("the spool holds %v", files)
			}
			time.Sleep(time.Second)
		}
		s.heal()
		settle()
		// In flight, the milestone, the roundest number, and the newest two.
		s.wantSteps(1, 2, 11, 16, 20, 21)
		s.all(m.wait(ids[1]), checkpoint.ErrAbandoned, "skipped")
		if stats := m.jobs[2].Stats(); stats.Skipped != 15 || stats.Commits != 6 {
			s.Errorf("stats are %+v", stats)
		}
	})
}

func TestASpoolFullOfSavesThatMustBeKept(t *testing.T) {
	for name, block := range map[string]bool{"fails": false, "blocks": true} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.SpoolSaves, s.config.BlockWhenFull = 3, block
				m := s.launch(1)
				s.fail(errOutage, everything)
				m.save(1)
				m.saveWith(2, checkpoint.SaveOptions{Pin: "paper"})
				m.save(3)
				time.AfterFunc(time.Minute, s.heal)
				if !block {
					s.is(second(s.saveOn(m.jobs[0], 4, checkpoint.SaveOptions{})), checkpoint.ErrSpoolFull)
					time.Sleep(2 * time.Minute)
				}
				m.commit(4)
				s.wantSteps(1, 2, 3, 4)
				if pins := s.list()[1].Pins; len(pins) != 1 || pins[0].Name != "paper" {
					s.Errorf("the pins are %v", pins)
				}
			})
		})
	}
}

func TestAMissedCommitDeadlineFailsTheNextSave(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.CommitTimeout = 10 * time.Minute
		m := s.launch(2)
		m.jobs[1].Crash()
		save := func(step int64) error { return second(s.saveOn(m.jobs[0], step, checkpoint.SaveOptions{})) }
		time.Sleep(time.Hour) // with nothing to commit, nothing is late
		s.ok(save(1))
		time.Sleep(9 * time.Minute)
		s.ok(save(2))
		time.Sleep(2 * time.Minute)
		s.is(save(3), checkpoint.ErrStalled, "cairn status")
	})
}

func TestAnExpiredCredentialIsReportedSoon(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.fail(tier.ErrDenied, func(rank int, op memstore.Op) bool { return rank == 1 && isUpload(rank, op) })
		m.save(1)
		time.Sleep(2 * time.Minute)
		s.is(second(s.saveOn(m.jobs[1], 2, checkpoint.SaveOptions{})), tier.ErrDenied)
		status, err := s.run().Status(s.ctx)
		s.ok(err)
		if r := status.Ranks[1]; !r.Behind || !strings.Contains(r.Error, "access denied") || status.Ranks[0].Error != "" {
			s.Errorf("the ranks are %+v", status.Ranks)
		}
	})
}

func TestARankUploadsNothingUntilTheSaveBeforeIsSettled(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 1 && isUpload(rank, op) })
		m.save(1, 2, 3)
		settle()
		if shards := s.objects(".shard"); len(shards) != 1 {
			s.Errorf("rank 0 ran ahead: %v", shards)
		}
	})
}

func TestAFullDiskCostsNoCheckpoint(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		s.disks[1].SetCapacity(100)
		save := func(step int64) []error {
			return m.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, step, checkpoint.SaveOptions{})) })
		}
		s.is(save(2)[1], checkpoint.ErrNoSpace)
		if files := s.disks[1].Files(); len(files) > 0 {
			s.Errorf("left %v", files)
		}
		s.verify()

		// One rank retries alone, and keeps the id.
		s.disks[1].SetCapacity(1 << 20)
		settle()
		id, err := s.saveOn(m.jobs[1], 2, checkpoint.SaveOptions{})
		s.ok(err)
		s.ok(m.wait(id)...)

		// With room for one save, the cache gives way.
		s.disks[1].SetCapacity(s.disks[1].Usage() + 100)
		m.commit(3, 4)
		s.wantSteps(1, 2, 3, 4)
	})
}

func TestALostSaveIsAbandonedOnlyWhenItIsNext(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 2 && isUpload(rank, op) })
		m.save(1)
		var lost checkpoint.ID
		errs := m.each(func(job *checkpoint.Job) error {
			if job.Rank() != 1 {
				return second(s.saveOn(job, 2, checkpoint.SaveOptions{}))
			}
			cancelled, cancel := context.WithCancel(s.ctx)
			cancel()
			_, state := model(job, 2)
			var err error
			lost, err = job.Save(cancelled, 2, state)
			return err
		})
		s.is(errs[1], context.Canceled)
		last := m.save(3)
		settle()
		s.heal()
		s.ok(m.wait(last)...)
		s.all(m.wait(lost), checkpoint.ErrAbandoned)
		s.wantSteps(1, 3)
	})
}

func TestCloseSucceedsOnTheCommitAndNotOnTheFloor(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.fail(errOutage, isUpload)
		m.save(1)
		synctest.Wait()
		s.flipSpool(1, "1-1", 10) // a shard that rots while it waits must not be uploaded
		s.heal()
		s.all(m.each((*checkpoint.Job).Close), checkpoint.ErrAbandoned)
		s.wantSteps()
	})
}

func TestWaitKnowsOfACommitThatIsAlreadyPruned(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Spool, s.config.Keep.Last = "", 1
		m := s.launch(2)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 1 && op.Kind == memstore.OpLoad })
		first := m.save(1)
		s.ok(m.jobs[0].Wait(s.ctx, m.save(2, 3)))
		s.wantSteps(3)
		s.heal()
		s.ok(m.wait(first)...)
	})
}

func TestRollbackHolds(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true // so that only the floor stands in the way of step 4
		m := s.launch(2)
		m.commit(1, 2, 3)
		s.fail(errOutage, isUpload)
		pending := m.save(4)
		s.ok(second(s.run().Rollback(s.ctx, checkpoint.AtStep(2))))
		s.heal()
		s.all(m.wait(pending), checkpoint.ErrFenced)
		s.is(second(s.run().Rollback(s.ctx, checkpoint.AtStep(3))), checkpoint.ErrNotFound, "rolled back")
		s.launch(2).restore(2).crash()

		s.ok(s.store.Remove(s.ctx, "catalog"))
		_, _, err := checkpoint.Repair(s.ctx, s.store, s.runOptions())
		s.ok(err)
		m = s.launch(2).restore(2)
		m.commit(3)
		m.close()
		s.launch(1).restore(3) // it was an action, and does not rewind again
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
