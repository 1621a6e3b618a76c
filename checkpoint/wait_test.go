package checkpoint_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// These tests show that a rank learns promptly what became of a save, and never waits for
// one that cannot commit.

func TestNobodyWaitsForARankThatHasClosed(t *testing.T) {
	for _, gone := range []int{0, 2} {
		for _, call := range []string{"Wait", "Close"} {
			t.Run(fmt.Sprint(call, gone), func(t *testing.T) {
				onSite(t, func(s *site) {
					m := s.launch(3)
					m.commit(1)
					m.saveWith(2, checkpoint.SaveOptions{LocalOnly: true}) // so that rank 0 does not close the catalog
					s.ok(m.jobs[gone].Close())
					s.within(promptly, func() {
						s.all(m.each(func(job *checkpoint.Job) error {
							id, err := s.saveOn(job, 3, checkpoint.SaveOptions{})
							switch {
							case job.Rank() == gone:
								return fmt.Errorf("rank %d has closed: %w", gone, checkpoint.ErrPeer)
							case err != nil:
								return err
							case call == "Wait":
								return job.Wait(s.ctx, id)
							}
							return job.Close()
						}), checkpoint.ErrPeer, fmt.Sprintf("rank %d has closed", gone))
					})
					m.crash()
					s.launch(3).restore(2)
				})
			})
		}
	}
}

func TestNobodyWaitsForASaveThatFailedOnAnotherRank(t *testing.T) {
	for _, failed := range []int{0, 1} {
		t.Run(fmt.Sprint(failed), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(3)
				id := m.failOn(failed, 1)
				s.within(promptly, func() {
					s.is(m.jobs[2].Wait(s.ctx, id), checkpoint.ErrAbandoned, fmt.Sprint("rank ", failed), "out of space")
				})

				// A rank that repeats its save at once is in time.
				id = m.failOn(failed, 2)
				s.ok(parallel(2, func(i int) error {
					if i == 0 {
						return m.jobs[2].Wait(s.ctx, id)
					}
					time.Sleep(3 * time.Second)
					return second(s.saveOn(m.jobs[failed], 2, checkpoint.SaveOptions{}))
				})...)
			})
		})
	}
}

func TestARankThatOnlySavesHearsThatAnotherHasClosed(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.jobs[1].Abort()
		s.ok(second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{})))
		time.Sleep(promptly)
		s.is(m.jobs[0].Stats().Err, checkpoint.ErrPeer, "rank 1 has closed")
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
