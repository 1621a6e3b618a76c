package checkpoint_test

import (
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// These are ordinary commands that must not cost a checkpoint.

func TestCopiesFromABackupGoBeforeTheRunsLaterCheckpoints(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2, 3)
		backup, all := newSite(s.T), checkpoint.CopyOptions{All: true}
		s.ok(second(backup.run().CopyFrom(s.ctx, s.run(), all)))
		s.config.Keep.Last = 2
		m := s.launch(2).restore(3)
		m.commit(4, 5)
		m.close()

		s.ok(second(s.run().CopyFrom(s.ctx, backup.run(), all)))
		s.wantSteps(1, 2, 3, 4, 5)
		s.ok(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{})))
		s.wantSteps(4, 5)
	})
}

func TestACopyOfAnotherRunDisplacesTheLatestOnlyByForce(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		fork := newSite(s.T)
		s.ok(second(fork.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})))
		m := fork.launch(2).restore(2)
		m.commit(3, 4)
		m.close()
		s.ok(second(fork.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})))
		fork.wantSteps(1, 2, 3, 4) // the copy of step 2 shows where step 1 belongs

		fork.prune(retention.Policy{Last: 2})
		s.is(second(fork.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})), checkpoint.ErrProtected, "--force")
		fork.wantSteps(3, 4)
		s.ok(second(fork.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{Force: true})))
		fork.wantSteps(3, 4, 2)
	})
}

func TestABackupOfAForkKeepsItsOrder(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		fork, backup := newSite(s.T), newSite(s.T)
		s.ok(second(fork.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})))
		m := fork.launch(2).restore(2)
		m.commit(3, 4)
		m.close()
		for range 2 {
			s.ok(second(backup.run().CopyFrom(s.ctx, fork.run(), checkpoint.CopyOptions{All: true})))
			backup.wantSteps(2, 3, 4)
			backup.prune(retention.Policy{Last: 1})
		}
	})
}

func TestACopyUndoesNoRollbackAndMendsDamage(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		s.history(2, 1, 2, 3)
		backup, all := newSite(s.T), checkpoint.CopyOptions{All: true}
		s.ok(second(backup.run().CopyFrom(s.ctx, s.run(), all)))
		s.flip("1-3/rank-0.shard", 0)
		s.is(second(s.run().Verify(s.ctx)), checkpoint.ErrCorrupt)
		s.ok(second(s.run().CopyFrom(s.ctx, backup.run(), all)))
		s.wantSteps(1, 2, 3, 3)

		s.ok(second(s.run().Rollback(s.ctx, checkpoint.AtStep(2))))
		s.prune(retention.Policy{Last: 1})
		s.is(second(s.run().CopyFrom(s.ctx, backup.run(), all)), checkpoint.ErrProtected, "--force")
		s.wantSteps(2)
	})
}

func TestACopyTakesATagOnlyFromItsOwnRun(t *testing.T) {
	onSite(t, func(s *site) {
		other, archive := newSite(s.T), newSite(s.T)
		s.history(1, 1, 2)
		other.history(1, 7, 8)
		tagAndCopy := func(from *site, step int64) {
			s.ok(second(from.run().Tag(s.ctx, checkpoint.AtStep(step), checkpoint.Mark{Name: "best"})))
			s.ok(second(archive.run().CopyFrom(s.ctx, from.run(), checkpoint.CopyOptions{Checkpoint: checkpoint.AtStep(step)})))
		}
		tagAndCopy(s, 1)
		tagAndCopy(s, 2)
		tagAndCopy(other, 7)
		s.ok(second(archive.run().CopyFrom(s.ctx, other.run(), checkpoint.CopyOptions{})))
		archive.prune(retention.Policy{Last: 1})
		archive.wantSteps(2, 7, 8)
	})
}

func TestAReaderTakesNoRoomUnderTheCap(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		m := s.launch(1)
		for step, loss := range []float64{0.1, 0.5, 0.6} {
			s.ok(m.wait(m.saveWith(int64(step+1), checkpoint.SaveOptions{Metrics: map[string]float64{"loss": loss}}))...)
		}
		snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(2))
		s.ok(err)
		_, state := model(m.jobs[0], 0)
		s.ok(snapshot.Load(s.ctx, state))

		policy := retention.Policy{Last: 1, Best: []retention.Best{{Metric: "loss", N: 1}}, MaxBytes: s.list()[0].StoredBytes * 5 / 2}
		s.prune(policy)
		s.wantSteps(1, 2, 3)
		s.ok(snapshot.Close())
		s.prune(policy)
		s.wantSteps(1, 3)
	})
}

func TestALaunchThatCommitsNothingStoresNoPolicy(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 10
		s.history(1, 1, 2, 3)
		s.config.Keep.Last = 1
		s.launch(1).close()
		s.ok(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{})))
		s.wantSteps(1, 2, 3)

		s.launch(1).restore(3).commit(4)
		s.wantSteps(4)
	})
}

func TestRemoveRefusesAStepThatWasSavedTwice(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 2, 3)
		if _, err := s.run().Remove(s.ctx, checkpoint.AtStep(2)); err == nil {
			s.Error("it guessed")
		}
		s.ok(second(s.run().Remove(s.ctx, checkpoint.WithID(s.list()[1].ID))))
		s.wantSteps(1, 2, 3)
	})
}

func TestPinningAgainNeverShortensAPin(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3, 4)
		soon, later := time.Now().Add(time.Hour), time.Now().Add(3*day)
		for step, expiries := range map[int64][]time.Time{1: {{}, soon}, 2: {soon, later, soon}, 3: {soon, soon}} {
			for _, expires := range expiries {
				s.ok(second(s.run().Pin(s.ctx, checkpoint.AtStep(step), checkpoint.Mark{Name: "manual", Expires: expires})))
			}
		}
		time.Sleep(day)
		s.prune(retention.Policy{Last: 1})
		s.wantSteps(1, 2, 4)
	})
}

func TestAnEmptyStateIsNoCheckpoint(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 1
		m := s.launch(2)
		m.commit(1)
		s.all(m.each(func(job *checkpoint.Job) error {
			id, err := job.Save(s.ctx, 2, shard.State{})
			if err != nil {
				return err
			}
			return job.Wait(s.ctx, id)
		}), checkpoint.ErrRefused)
		if list := s.list(); len(list) != 1 || list[0].Step != 1 || list[0].Class != tier.Hot {
			s.Errorf("the run has %+v", list)
		}
	})
}

func TestPruneWarnsOfAMetricThatNoCheckpointHas(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		plan, err := s.run().Prune(s.ctx, checkpoint.PruneOptions{DryRun: true, Policy: &retention.Policy{Best: []retention.Best{{Metric: "lsos", N: 1}}}})
		if err != nil || len(containing(plan.Warnings, "lsos")) != 1 {
			s.Errorf("warned of %q, with error %v", plan.Warnings, err)
		}
	})
}
