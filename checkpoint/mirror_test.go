package checkpoint_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
)

// These tests are about a backup that is kept up by copying to it again and again.

func (s *site) backUp(from *site) error {
	return second(s.run().CopyFrom(s.ctx, from.run(), checkpoint.CopyOptions{All: true}))
}

func (s *site) rollBackTo(step int64) {
	s.Helper()
	s.ok(second(s.run().Rollback(s.ctx, checkpoint.AtStep(step))))
}

func TestABackupFollowsARollbackAndMovedMarks(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2, 3)
		s.ok(second(s.run().Tag(s.ctx, checkpoint.AtStep(3), checkpoint.Mark{Name: "best"})))
		s.ok(second(s.run().Pin(s.ctx, checkpoint.AtStep(2), checkpoint.Mark{Name: "old"})))
		backup := newSite(s.T)
		s.ok(backup.backUp(s))

		s.rollBackTo(2)
		s.ok(second(s.run().Tag(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "best"})))
		s.ok(second(s.run().Pin(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "paper"})))
		s.ok(second(s.run().Unpin(s.ctx, checkpoint.AtStep(2), "old")))
		s.ok(second(s.run().SetMetrics(s.ctx, checkpoint.AtStep(1), map[string]float64{"eval": 0.5})))
		s.ok(backup.backUp(s))
		wantListing(s.T, backup.run(), "1 paper #best", "2 old", "3 rejected")
		if first := backup.list()[0]; first.Metrics["eval"] != 0.5 || !strings.HasSuffix(first.Origin, "/1-1") || first.CopiedFrom != s.store.String() {
			s.Errorf("the first copy is %+v", first)
		}

		before, _ := backup.store.Get("catalog")
		s.ok(backup.backUp(s))
		if after, _ := backup.store.Get("catalog"); string(before) != string(after) {
			s.Errorf("a copy with nothing to do changed the catalog from\n%s to\n%s", before, after)
		}
		s.ok(backup.store.Remove(s.ctx, "catalog"))
		s.ok(third(checkpoint.Repair(s.ctx, backup.store, backup.runOptions())))
		backup.launch(2).restore(2)
	})
}

func TestABackupLearnsOfARollbackWhoseCheckpointsArePruned(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2, 3, 4)
		backup, offsite := newSite(s.T), newSite(s.T)
		s.ok(backup.backUp(s))
		s.ok(offsite.backUp(backup))
		s.ok(second(s.run().Remove(s.ctx, checkpoint.AtStep(3))))
		s.rollBackTo(2)
		s.prune(retention.Policy{Last: 1})
		s.wantSteps(2)
		s.ok(backup.backUp(s))
		wantListing(s.T, backup.run(), "1", "2", "3 rejected", "4 rejected")

		// A store of copies that is rolled back tells of it in the same way.
		backup.rollBackTo(1)
		backup.prune(retention.Policy{Last: 1})
		s.ok(offsite.backUp(backup))
		wantListing(s.T, offsite.run(), "1", "2 rejected", "3 rejected", "4 rejected")
	})
}

func TestABackupKeepsWhatTheRunLostToDamage(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		backup := newSite(s.T)
		s.ok(backup.backUp(s))
		s.flip("1-2/rank-0.shard", 10)
		s.is(second(s.run().Verify(s.ctx)), checkpoint.ErrCorrupt)
		s.ok(second(s.run().Remove(s.ctx, checkpoint.AtStep(2))))
		s.ok(backup.backUp(s))
		wantListing(s.T, backup.run(), "1", "2")
	})
}

func TestCopyingFromABackupRejectsNothingThatTheRunSaved(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		backup := newSite(s.T)
		s.ok(backup.backUp(s))
		backup.rollBackTo(1)
		s.ok(s.backUp(backup))
		wantListing(s.T, s.run(), "1", "2")
	})
}

func TestARollbackIsNotCarriedOverUnderALiveJob(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		tuned := newSite(s.T)
		s.ok(tuned.backUp(s))
		m := tuned.launch(1).restore(2)
		s.rollBackTo(1)
		s.is(tuned.backUp(s), checkpoint.ErrBusy)
		m.commit(3)
		wantListing(s.T, tuned.run(), "1", "2", "3")
	})
}

func TestAForkIsNotTakenForTheRunThatWasBackedUp(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		fork := s.copyTo("fork")
		s.launch(1).restore(1).commit(2)
		fork.launch(1).restore(1).commit(3)
		backup := newSite(s.T)
		s.ok(backup.backUp(s))
		s.is(backup.backUp(fork), checkpoint.ErrOtherRun, "forks")
		fork.rollBackTo(1)
		s.ok(backup.backUp(fork))
		fork.prune(retention.Policy{Last: 1})
		s.ok(backup.backUp(fork))
		wantListing(s.T, backup.run(), "1", "2")
	})
}

func TestUnrelatedRunsInOneStoreAreWarnedOf(t *testing.T) {
	onSite(t, func(s *site) {
		other, mixed := newSite(s.T), newSite(s.T)
		other.store.SetLocation("other")
		var log strings.Builder
		copyFrom := func(from *site) {
			s.ok(second(mixed.run(logTo(&log)).CopyFrom(s.ctx, from.run(), checkpoint.CopyOptions{All: true})))
		}
		for step := range int64(2) {
			m := other.launch(1)
			m.jobs[0].StartOver()
			m.commit(step + 1)
			m.close()
			copyFrom(other)
		}
		if log.Len() > 0 {
			s.Fatalf("copies of one run logged %s", &log)
		}
		s.history(1, 5)
		copyFrom(s)
		if !strings.Contains(log.String(), "unrelated run") {
			s.Errorf("logged %q", &log)
		}
		if plan := mixed.prune(retention.Policy{Last: 1}); len(plan.Warnings) != 1 || !strings.HasSuffix(plan.Warnings[0], "from other") {
			s.Errorf("the prune warned of %q", plan.Warnings)
		}
	})
}

// logTo returns an option that sends a run's warnings to log.
func logTo(log *strings.Builder) func(*checkpoint.RunOptions) {
	return func(o *checkpoint.RunOptions) { o.Logger = slog.New(slog.NewTextHandler(log, nil)) }
}

func TestCopyingOneCheckpointLeavesTheOthersAlone(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3)
		s.ok(second(s.run().Tag(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "best"})))
		backup := newSite(s.T)
		s.ok(backup.backUp(s))
		s.ok(second(backup.run().Tag(s.ctx, checkpoint.AtStep(2), checkpoint.Mark{Name: "best"})))
		s.rollBackTo(2)
		var log strings.Builder
		s.ok(second(backup.run(logTo(&log)).CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})))
		wantListing(s.T, backup.run(), "1", "2 #best", "3")
		if !strings.Contains(log.String(), "rolled back") {
			s.Errorf("logged %q", &log)
		}
	})
}

func TestARollbackThatIsNotCarriedOverIsWarnedOf(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3)
		backup := newSite(s.T)
		s.ok(backup.backUp(s))
		s.rollBackTo(2)
		s.prune(retention.Policy{Last: 1})
		s.store.SetLocation("moved")
		var log strings.Builder
		s.ok(second(backup.run(logTo(&log)).CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})))
		if !strings.Contains(log.String(), "rolled back") || !strings.Contains(log.String(), "step=3") {
			s.Errorf("logged %q", &log)
		}
	})
}

func TestACheckpointThatIsCopiedBackIsNoLongerUndone(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3, 4)
		backup := newSite(s.T)
		s.ok(backup.backUp(s))
		s.rollBackTo(1)
		s.prune(retention.Policy{Last: 1})
		s.ok(second(s.run().CopyFrom(s.ctx, backup.run(), checkpoint.CopyOptions{Checkpoint: checkpoint.AtStep(3), Force: true})))
		m := s.launch(1).restore(3)
		m.commit(5)
		m.close()
		s.prune(retention.Policy{Last: 1})
		s.ok(backup.backUp(s))
		wantListing(s.T, backup.run(), "1", "2 rejected", "3", "4 rejected", "5")
	})
}

func TestADamagedCheckpointDoesNotStopTheBackupOfTheOthers(t *testing.T) {
	onSite(t, func(s *site) {
		backup := newSite(s.T)
		s.history(1, 1, 2, 3)
		s.flip("1-1/rank-0.shard", -300)
		s.is(backup.backUp(s), checkpoint.ErrCorrupt, "step 1", "cairn verify")
		backup.wantSteps(2, 3)
		s.is(second(s.run().Verify(s.ctx)), checkpoint.ErrCorrupt)
		s.ok(backup.backUp(s))
		backup.launch(1).restore(3)
	})
}
