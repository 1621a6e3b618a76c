package checkpoint_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about Close and Abort.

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

func TestCloseDoesNotWaitForASaveThatWasDenied(t *testing.T) {
	for _, world := range []int{1, 2} {
		t.Run(fmt.Sprint(world), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Spool = ""
				m := s.launch(world)
				m.commit(1)
				s.fail(tier.ErrDenied, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap })
				s.all(m.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, 2, checkpoint.SaveOptions{})) }), tier.ErrDenied)
				s.within(promptly, func() { s.all(m.each((*checkpoint.Job).Close), tier.ErrDenied) })
			})
		})
	}
}

func TestCloseWaitsForADeniedStoreUnlessTheCallerKnows(t *testing.T) {
	for _, told := range []bool{false, true} {
		t.Run(fmt.Sprint(told), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(1)
				s.fail(tier.ErrDenied, isUpload)
				defer time.AfterFunc(5*time.Minute, s.heal).Stop()
				id := m.save(1)
				if !told {
					m.close()
					return
				}
				s.all(m.wait(id), checkpoint.ErrStalled)
				s.within(promptly, func() { s.is(m.jobs[0].Close(), tier.ErrDenied) })
			})
		})
	}
}

func TestAbortEndsAJobAtOnceAndLosesNothing(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		m.commit(1)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 1 && isUpload(rank, op) })
		m.save(2, 3)
		time.AfterFunc(time.Minute, m.jobs[1].Abort)
		s.within(time.Minute+2*time.Second, func() { s.is(m.jobs[1].Close(), checkpoint.ErrClosed) })
		s.within(promptly, func() { s.is(m.jobs[2].Close(), checkpoint.ErrPeer, "rank 1", "next Join") })
		s.within(0, m.jobs[0].Abort)
		s.is(m.jobs[0].Close(), checkpoint.ErrClosed, "aborted")
		s.heal()

		m = s.launch(3).restore(3)
		m.commit(4)
		m.jobs[0].Abort()
		s.ok(m.jobs[0].Close())
	})
}

func TestOnProgressMayAbort(t *testing.T) {
	s := newSite(t) // in real time, where a wait for a lock can be seen to end
	var job atomic.Pointer[checkpoint.Job]
	s.config.OnProgress = func(checkpoint.Stats) {
		if job := job.Load(); job != nil {
			job.Abort()
		}
	}
	job.Store(s.launch(1).jobs[0])
	s.ok(job.Load().Close())
}
