package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about Restore: which save it finds, and how all ranks fail together.
// Falling back from a damaged checkpoint is in damage_test.go.

func TestResumeAfterLosingEveryDisk(t *testing.T) {
	for name, spool := range map[string]string{"spool": testSpool, "direct": ""} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Spool, s.config.Keep.Last, s.config.Transfer.FullUploads = spool, 2, true
				m := s.launch(4).restore(0)
				m.commit(1, 2, 3)
				m.crash()
				s.loseDisks()

				m = s.launch(3).restore(3)
				m.commit(4, 5, 6)
				m.close()
				s.wantSteps(5, 6)
				if shards, old := s.objects(".shard"), s.objects("/1/"); len(shards) != 6 || len(old) != 0 {
					s.Errorf("garbage is left: %v %v", shards, old)
				}
				if files := containing(s.disks[0].Files(), ".rank-"); spool != "" && (len(files) != 1 || !strings.Contains(files[0], "2-3")) {
					s.Errorf("the spool holds %v, want the latest checkpoint alone", files)
				}
			})
		})
	}
}

func TestARestoreSeesTheJobsOwnLastSave(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		m.save(1, 2)
		m.restore(2)
		local := m.saveWith(3, checkpoint.SaveOptions{LocalOnly: true, Mode: checkpoint.ModeCopy})
		s.all(m.wait(local), checkpoint.ErrAbandoned, "local-only")
		m.restore(3)
	})
}

func TestARestoreFindsTheSaveThatASalvageWould(t *testing.T) {
	for name, last := range map[string]checkpoint.SaveOptions{"bound": {}, "local-only": {LocalOnly: true}} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(2)
				m.commit(1)
				m.saveWith(5, checkpoint.SaveOptions{LocalOnly: true})
				s.disks[1].SetCapacity(1)
				for range 2 {
					s.ok(second(s.saveOn(m.jobs[0], 6, last)))
					s.is(second(s.saveOn(m.jobs[1], 6, last)), checkpoint.ErrNoSpace)
				}
				s.within(time.Minute, func() { m.restore(5) })
			})
		})
	}
}

func TestRunsAndRanksShareASpool(t *testing.T) {
	onSite(t, func(s *site) {
		s.disks = slices.Repeat(s.disks[:1], 8)
		other := newSite(s.T)
		other.disks = s.disks
		a, b := s.launch(3), other.launch(2)
		for step := range int64(6) {
			a.commit(step + 1)
			b.commit(step + 11)
		}
		a.close()
		b.close()
		s.fail(errOutage, func(_ int, op memstore.Op) bool {
			return op.Kind == memstore.OpRead && strings.HasSuffix(op.Name, ".shard")
		})
		s.launch(4).restore(6)
		other.launch(2).restore(16)
	})
}

func TestAnErrorIsNeverAFreshRun(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		s.loseDisks()
		for _, cause := range []error{errOutage, tier.ErrDenied, tier.ErrUnusable} {
			run := s.run()
			s.fail(cause, everything)
			s.is(second(run.List(s.ctx)), cause)
			s.all(parallel(2, func(rank int) error { return second(s.join(rank, 2)) }), cause)

			s.heal()
			m := s.launch(2)
			s.fail(cause, func(rank int, op memstore.Op) bool { return rank == 1 && strings.HasPrefix(op.Name, "saves") })
			_, errs := m.tryRestore()
			s.is(errs[0], checkpoint.ErrPeer, "rank 1")
			s.is(errs[1], cause)
			s.is(second(s.saveOn(m.jobs[0], 2, checkpoint.SaveOptions{})), checkpoint.ErrNotRestored)
			s.heal()
			m.restore(1).close()
			s.loseDisks()
		}
	})
}

func TestAMismatchNeverFallsBack(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		errs := s.launch(2).each(func(job *checkpoint.Job) error {
			_, state := model(job, 0)
			if job.Rank() == 1 {
				state["absent"] = shard.Slice([]float32{0})
			}
			_, _, err := job.Restore(s.ctx, state)
			return err
		})
		s.is(errs[0], checkpoint.ErrPeer, "rank 1", "absent")
		s.is(errs[1], shard.ErrMismatch)
		if status := s.list()[1].Status; status != checkpoint.StatusOK {
			s.Errorf("the checkpoint is %s", status)
		}
	})
}

func TestARankThatDiesInARestoreIsNamed(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(3, 1)
		m := s.launch(3)
		m.jobs = m.jobs[:2]
		_, errs := m.tryRestore()
		s.all(errs, checkpoint.ErrTimeout, "rank 2")
	})
}

func TestAPanicInARestoreFailsItOnAllRanks(t *testing.T) {
	for _, panicky := range []int{0, 1} {
		t.Run(fmt.Sprint(panicky), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(2, 1)
				m := s.launch(2).restore(1)
				s.within(promptly, func() {
					errs := m.each(func(job *checkpoint.Job) error {
						return outcomeOf(func() error {
							_, _, err := job.RestoreFunc(s.ctx, func(context.Context, *checkpoint.Snapshot) error {
								if job.Rank() == panicky {
									panic("boom")
								}
								return nil
							})
							return err
						})
					})
					s.is(errs[1-panicky], checkpoint.ErrPeer, "panicked")
				})
				s.is(second(s.saveOn(m.jobs[panicky], 2, checkpoint.SaveOptions{})), checkpoint.ErrNotRestored)
			})
		})
	}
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
