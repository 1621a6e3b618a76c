package checkpoint_test

import (
	"context"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

var localOnly = checkpoint.SaveOptions{LocalOnly: true}

// onFastSite has every launch resume fast.
func onFastSite(t *testing.T, test func(s *site)) {
	onSite(t, func(s *site) {
		s.config.FastResume = true
		test(s)
	})
}

// crashWith leaves a job's saves of some steps in the spools. No upload succeeds until s.heal.
func (s *site) crashWith(world int, steps ...int64) {
	s.Helper()
	s.fail(errOutage, isUpload)
	m := s.launch(world)
	for _, job := range m.jobs {
		job.StartOver()
	}
	m.save(steps...)
	m.crash()
}

// resume fails unless every rank gets the state of a step at once, and not from a checkpoint.
func (m team) resume(step int64) []checkpoint.Restored {
	m.Helper()
	var from []checkpoint.Restored
	m.within(promptly, func() {
		var errs []error
		from, errs = m.tryRestore()
		m.ok(errs...)
	})
	for rank, r := range from {
		if r.Step != step || !r.Pending || !r.Committed.IsZero() {
			m.Fatalf("rank %d restored %+v, want step %d before its commit", rank, r, step)
		}
	}
	return from
}

func (s *site) shardFiles(disk int) []string {
	return slices.Concat(containing(s.disks[disk].Files(), ".shard"), containing(s.disks[disk].Files(), ".copy"))
}

func TestAJobResumesBeforeAnythingIsUploaded(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(3, 1, 2)
		var m team
		s.within(promptly, func() { m = s.launch(3) })
		s.is(second(s.saveOn(m.jobs[0], 3, checkpoint.SaveOptions{})), checkpoint.ErrNotRestored)
		from := m.resume(2)
		if r := from[1]; r.SpoolBytes != 3*4*modelRows/3*modelCols || r.StoreBytes != 0 || r.PeerBytes != 0 {
			s.Errorf("the bytes came from %+v", r)
		}
		last := m.save(3)
		settle()
		s.wantSteps()
		if stats := m.jobs[1].Stats(); stats.Lag < time.Minute || stats.Err == nil || stats.Protected {
			s.Errorf("with nothing committed, the figures are %+v", stats)
		}
		s.heal()
		s.ok(m.wait(from[0].ID)...)
		s.ok(m.wait(last)...)
		m.close()
		s.wantSteps(2, 3)
		s.verify()
		if files := s.shardFiles(1); len(files) != 1 {
			s.Errorf("the spool still has %v", files)
		}
	})
}

func TestTheSalvageLeavesTheLinkToRestore(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(3, 1)
		s.heal()
		m := s.launch(3)
		time.Sleep(2 * time.Second)
		s.wantSteps()
		m.resume(1)
		time.Sleep(2 * time.Second)
		s.wantSteps(1)
		m.close()
	})
}

func TestTheSalvageDoesNotWaitLongForRestore(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(3, 1)
		s.heal()
		m := s.launch(3)
		time.Sleep(10 * time.Second)
		s.wantSteps(1)
		m.close()
	})
}

func TestCloseWaitsForTheSaveThatTheJobResumedFrom(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		m := s.launch(2)
		m.resume(1)
		time.AfterFunc(time.Minute, s.heal)
		m.close()
		s.wantSteps(1)
	})
}

func TestACrashBeforeTheResumedSaveCommitsFindsItAgain(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		for restarts := range 40 { // That is more launches than a catalog normally remembers.
			m := s.launch(2)
			if got := m.resume(1)[1].Restarts; got != restarts {
				s.Fatalf("after %d restarts, it counts %d", restarts, got)
			}
			m.crash()
		}
		s.heal()
		s.config.FastResume = false
		s.launch(2).restore(1)
		s.wantSteps(1)
	})
}

func TestAJobThatCrashesFasterThanItUploadsKeepsItsPinsAndItsDisks(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		for step := int64(1); step < 20; step += 2 {
			m := s.launch(2)
			m.resume(step)
			m.saveWith(step+1, checkpoint.SaveOptions{Pin: map[int64]string{4: "keep"}[step+1]})
			m.saveWith(step+2, localOnly)
			settle()
			m.crash()
			if files := s.shardFiles(0); len(files) > 5 {
				s.Fatalf("at step %d, the spool has %v", step, files)
			}
		}
		s.heal()
		m := s.launch(2).restore(21)
		m.close()
		s.wantSteps(4, 21)
	})
}

func TestOwnSavesWaitBehindThePinsOfTheLastJob(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.fail(errOutage, isUpload)
		m := s.launch(2)
		m.saveWith(1, checkpoint.SaveOptions{Pin: "keep"})
		m.save(2)
		m.crash()
		s.fail(errOutage, func(rank int, op memstore.Op) bool {
			return isUpload(rank, op) && len(containing([]string{op.Name}, "/1-")) > 0
		})
		m = s.launch(2)
		m.resume(2)
		m.save(3)
		settle()
		s.heal()
		m.close()
		s.wantSteps(1, 2, 3)
	})
}

func TestSmallSharedValuesDoNotWaitForTheUpload(t *testing.T) {
	onFastSite(t, func(s *site) {
		state := func(job *checkpoint.Job, step int64, rate *float64, bias []float32) shard.State {
			_, state := model(job, step)
			state["rate"], state["bias"] = shard.JSON(rate), shard.Replicated(shard.Mem(bias), len(bias))
			return state
		}
		s.fail(errOutage, isUpload)
		m := s.launch(3)
		s.ok(m.each(func(job *checkpoint.Job) error {
			return second(job.Save(s.ctx, 1, state(job, 1, new(0.5), []float32{1, 2, 3})))
		})...)
		m.crash()
		s.within(promptly, func() {
			s.ok(s.launch(3).each(func(job *checkpoint.Job) error {
				rate, bias := 0.0, make([]float32, 3)
				_, _, err := job.Restore(s.ctx, state(job, 0, &rate, bias))
				if rate != 0.5 || !slices.Equal(bias, []float32{1, 2, 3}) {
					s.Errorf("rank %d got %v and %v", job.Rank(), rate, bias)
				}
				return err
			})...)
		})
	})
}

func TestWithoutPeersAnotherNodesPiecesWaitForTheirUpload(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		s.disks[0], s.disks[1] = s.disks[1], s.disks[0]
		time.AfterFunc(time.Minute, s.heal)
		from, errs := s.launch(2).tryRestore()
		s.ok(errs...)
		if r := from[0]; r.Step != 1 || r.StoreBytes == 0 || r.SpoolBytes != 0 {
			s.Errorf("it restored %+v", r)
		}
	})
}

func TestAShardThatWasUploadedStandsInForALostNode(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 0 && isUpload(rank, op) })
		m := s.launch(2)
		m.save(1)
		settle()
		m.crash()
		s.disks[1] = memfs.New()
		if r := s.launch(2).resume(1)[1]; r.StoreBytes == 0 {
			s.Errorf("it restored %+v", r)
		}
	})
}

func TestACorruptResumedSaveFallsBackOnAllRanks(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(3, 1, 2)
		s.flipSpool(1, "1-2.", 10)
		time.AfterFunc(time.Minute, s.heal)
		m := s.launch(3)
		from, errs := m.tryRestore()
		s.ok(errs...)
		for rank, r := range from {
			if r.Step != 1 || r.Pending || len(r.Skipped) != 1 || r.Skipped[0].Step != 2 || r.Skipped[0].Status != checkpoint.StatusDamaged {
				s.Errorf("rank %d restored %+v", rank, r)
			}
		}
		s.all(m.wait(from[0].Skipped[0].ID), checkpoint.ErrAbandoned)
		settle()
		if stats := m.jobs[2].Stats(); stats.Unsalvaged != 1 || stats.LastLoss == "" || stats.Err != nil {
			s.Errorf("the figures are %+v", stats)
		}
		m.commit(2)
		s.wantSteps(1, 2)
	})
}

func TestAFailedResumeIsNeverAFreshRun(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		s.flipSpool(1, "1-1.", 10)
		time.AfterFunc(time.Minute, s.heal)
		_, errs := s.launch(2).tryRestore()
		s.all(errs, checkpoint.ErrCorrupt, "1-1")
	})
}

func TestASaveThatDoesNotFitTogetherIsNotResumedFrom(t *testing.T) {
	onFastSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		s.ok(m.each(func(job *checkpoint.Job) error {
			return second(s.saveOn(job, int64(2+job.Rank()), localOnly)) // One id, and two steps.
		})...)
		m.crash()
		s.launch(2).restore(1)
	})
}

func TestADeniedUploadNeverCostsTheResumedSave(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		s.fail(tier.ErrDenied, isUpload)
		m := s.launch(2)
		id := m.resume(1)[0].ID
		s.within(2*time.Minute, func() { s.all(m.wait(id), checkpoint.ErrStalled) })
		time.Sleep(time.Hour)
		s.heal()
		settle()
		s.ok(m.wait(id)...)
	})
}

func TestAFullDiskNeverCostsTheResumedSave(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		m := s.launch(2)
		m.resume(1)
		m.failOn(1, 2)
		m.crash()
		s.launch(2).resume(1)
	})
}

func TestAnUnreadableLeftoverDoesNotHoldUpNewSavesForEver(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		var broken atomic.Bool
		m := s.launch(2, s.failDisk(1, syscall.EIO, func(op memfs.Op) bool {
			return broken.Load() && opensShard(op) && len(containing([]string{op.Path}, "/1-1.")) > 0
		}))
		id := m.resume(1)[0].ID
		broken.Store(true)
		settle() // A try that has opened the file already must meet the outage.
		s.heal()
		time.Sleep(10 * time.Minute)
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		s.is(m.jobs[0].Wait(ctx, id), context.DeadlineExceeded) // It is kept while it is all there is.
		m.commit(2)
		s.wantSteps(2)
	})
}

func TestARankThatLeavesDuringTheSalvageIsNamed(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		m := s.launch(2)
		m.resume(1)
		m.jobs[1].Abort()
		s.within(promptly, func() { s.is(m.jobs[0].Close(), checkpoint.ErrPeer, "rank 1") })
		s.launch(2).resume(1)
	})
}

func TestARollbackOverrulesTheResumedSave(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.history(2, 1)
		s.crashWith(2, 2)
		m := s.launch(2)
		id := m.resume(2)[0].ID
		s.ok(second(s.run().Rollback(s.ctx, checkpoint.AtStep(1))))
		s.heal()
		s.all(m.wait(id), checkpoint.ErrFenced)
		m.crash()
		s.launch(2).restore(1)
	})
}

func TestAJobThatCrashedBeforeItsFirstSaveHasLostNothing(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.history(2, 1)
		for _, lost := range []bool{false, true} {
			m := s.launch(2)
			settle()
			m.crash()
			if lost {
				s.loseDisks()
			}
			if loss := s.launch(2).jobs[1].Stats().LastLoss; (loss != "") != lost {
				s.Errorf("with the disks lost (%t), the last loss is %q", lost, loss)
			}
		}
	})
}

func TestARankThatDiesDuringTheSalvageIsNamed(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(3, 1)
		m := s.launch(3, patient)
		id := m.resume(1)[0].ID
		m.jobs[1].Crash()
		s.heal()
		s.within(namedWithin, func() {
			s.isDeath(m.jobs[0].Wait(s.ctx, id), 1)
			s.isDeath(m.jobs[2].Close(), 1)
		})
	})
}

func TestARestoreWaitsForASlowSalvageWhileItMoves(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 1)
		s.heal()
		s.disks[0], s.disks[1] = s.disks[1], s.disks[0]
		s.launch(2, limits(10*time.Second), capped(1)).restore(1)
	})
}

func TestASalvageThatKeepsCommittingIsNotStalled(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.fail(errOutage, isUpload)
		m := s.launch(2)
		for step := int64(1); step <= 3; step++ {
			m.saveWith(step, checkpoint.SaveOptions{Pin: "keep"})
		}
		m.crash()
		s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
			if isUpload(rank, op) {
				simSleep(ctx, 12*time.Minute)
			}
			return do(ctx)
		})
		m = s.launch(2)
		s.ok(m.wait(m.resume(3)[0].ID)...)
	})
}
