package checkpoint_test

import (
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about copying checkpoints from one run to another.

func TestACopyStandsAlone(t *testing.T) {
	for name, serverSide := range map[string]bool{"by the service": true, "streamed": false} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(2, 1, 2, 3)
				s.ok(second(s.run().Tag(s.ctx, checkpoint.AtStep(2), checkpoint.Mark{Name: "best"})))
				dst := newSite(s.T)
				store := dst.client(-1)
				if !serverSide {
					store = struct{ tier.Store }{store}
				}
				to, err := checkpoint.OpenRun(s.ctx, store, dst.runOptions())
				s.ok(err)

				dst.fail(errOutage, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, "rank-1.shard") })
				s.is(second(to.CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})), errOutage)
				dst.wantSteps()
				dst.heal()
				copies, err := to.CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})
				if s.ok(err); copies[0].ID.Generation != 1 || copies[0].Borrows != nil {
					s.Errorf("it did not resume, or does not stand alone: %+v", copies)
				}
				for _, want := range []int{2, 0} {
					copies, err = to.CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})
					if s.ok(err); len(copies) != want {
						s.Errorf("copied %d, want %d", len(copies), want)
					}
				}
				s.ok(s.store.Remove(s.ctx, s.store.Names()...))

				dst.wantSteps(1, 2, 3)
				dst.prune(retention.Policy{Last: 1})
				dst.wantSteps(2, 3)
				dst.verify()
				dst.launch(3).restore(3)
			})
		})
	}
}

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

func TestACopyThatCanNeverCommitIsNotResumed(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		dst := newSite(s.T)
		copyLatest := func() error { return second(dst.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})) }
		s.ok(copyLatest())
		s.launch(1).restore(1).commit(2)
		dst.fail(errOutage, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, "2-1/manifest") })
		s.is(copyLatest(), errOutage)
		dst.heal()
		dst.flip("1-1/rank-0.shard", 0) // which the unfinished copy has borrowed from
		s.is(second(dst.run().Verify(s.ctx)), checkpoint.ErrCorrupt)
		s.is(copyLatest(), checkpoint.ErrAbandoned)
		s.ok(copyLatest())
		dst.launch(1).restore(2)
	})
}
