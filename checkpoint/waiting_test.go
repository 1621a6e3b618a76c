package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// promptly is how long a call may wait for something that cannot come.
const promptly = 10 * time.Second

type readerFunc func(p []byte, off int64) (int, error)

func (f readerFunc) ReadAt(p []byte, off int64) (int, error) { return f(p, off) }

func onDevice(read readerFunc) shard.State {
	const size = 100 * testChunk
	return shard.State{"w": shard.Replicated(shard.Device(shard.U8, size, read, nil), size)}
}

type panickyJSON struct{ N int }

func (panickyJSON) MarshalJSON() ([]byte, error) { panic("boom") }

// outcomeOf returns a call's error, or its panic as one.
func outcomeOf(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("recovered: %v", p)
		}
	}()
	return call()
}

func TestAPanicInTheStateFailsOnlyThatSave(t *testing.T) {
	states := map[string]shard.State{
		"json":   {"v": shard.JSON(&panickyJSON{})},
		"device": onDevice(func([]byte, int64) (int, error) { panic("boom") }),
		"stream": {"w": shard.Slice(make([]byte, 5000)), "v": shard.Stream(func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 10))
			panic("boom")
		}, nil)},
	}
	for name, state := range states {
		for _, mode := range []checkpoint.Mode{checkpoint.ModeSync, checkpoint.ModeCopy, checkpoint.ModeBorrow} {
			for _, spool := range []string{testSpool, ""} {
				t.Run(fmt.Sprintf("%s/mode %d/spool %t", name, mode, spool != ""), func(t *testing.T) {
					onSite(t, func(s *site) {
						s.config.Spool, s.config.Transfer.Memory = spool, 1 // so that a buffer that leaks is missed
						m := s.launch(1)
						explode := func(step int64) {
							err := outcomeOf(func() error {
								_, err := m.jobs[0].SaveWith(s.ctx, step, state, checkpoint.SaveOptions{Mode: mode})
								return errors.Join(err, m.jobs[0].WaitLocal(s.ctx))
							})
							if err == nil || !strings.Contains(err.Error(), "boom") {
								s.Fatalf("got %v", err)
							}
						}
						s.within(promptly, func() {
							for step := range int64(4) {
								explode(step)
							}
							m.commit(5)
							explode(6)
							s.is(m.jobs[0].Close(), checkpoint.ErrAbandoned, "panic")
						})
						s.wantSteps(5)
						if open, temps := s.disks[0].OpenFiles(), containing(s.disks[0].Files(), ".tmp"); open > 0 || len(temps) > 0 {
							s.Errorf("%d files are open, and %v are left", open, temps)
						}
					})
				})
			}
		}
	}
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

func TestAHungDeviceHoldsNoCallPastItsDeadline(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.DrainTimeout = time.Minute
		job, hung := s.launch(1).jobs[0], make(chan struct{})
		state := onDevice(func(p []byte, _ int64) (int, error) { <-hung; return len(p), nil })
		s.ok(second(job.SaveWith(s.ctx, 1, state, checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow})))
		defer time.AfterFunc(time.Hour, func() { close(hung) }).Stop()
		s.within(2*time.Second, func() {
			ctx, cancel := context.WithTimeout(s.ctx, time.Second)
			defer cancel()
			s.is(second(job.Save(ctx, 2, state)), context.DeadlineExceeded)
		})
		s.within(time.Minute+2*time.Second, func() { s.is(job.Close(), checkpoint.ErrTimeout, "hung") })
		s.is(job.WaitLocal(s.ctx), checkpoint.ErrClosed)
	})
}

func TestACancelledSaveDoesNotReadTheDevice(t *testing.T) {
	onSite(t, func(s *site) {
		job, reads := s.launch(1).jobs[0], new(atomic.Int64)
		ctx, cancel := context.WithCancel(s.ctx)
		state := onDevice(func(p []byte, _ int64) (int, error) {
			reads.Add(1)
			cancel()
			return len(p), nil
		})
		s.is(second(job.Save(ctx, 1, state)), context.Canceled)
		began := reads.Load()
		s.is(second(job.Save(ctx, 2, state)), context.Canceled)
		if began > 25 || reads.Load() > began {
			s.Errorf("of 100 chunks, it read %d after a cancel, and %d in a cancelled call", began, reads.Load()-began)
		}
	})
}

func TestDueOutlastsADeniedRound(t *testing.T) {
	for _, rank := range []int{0, 1} {
		t.Run(fmt.Sprint(rank), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Schedule.Every = 20 * time.Second
				m, start := s.launch(2), time.Now()
				s.fail(tier.ErrDenied, func(r int, op memstore.Op) bool {
					return r == rank && strings.Contains(op.Name, "pace-1") && !strings.HasSuffix(op.Name, ".call") && time.Since(start) < 2*time.Minute
				})
				if saves, _ := m.train(100, eachSecond); len(saves) < 2 {
					s.Errorf("saved at %v", saves)
				}
			})
		})
	}
}

func TestAnImmutableStoreFailsJoinAtOnce(t *testing.T) {
	onSite(t, func(s *site) {
		var swaps atomic.Int64
		s.fail(tier.ErrProtected, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpSwap && swaps.Add(1) > 1 })
		s.within(promptly, func() { s.all(s.tryLaunch(3), tier.ErrProtected) })
	})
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

func TestARankThatOnlySavesHearsThatAnotherHasClosed(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.jobs[1].Abort()
		s.ok(second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{})))
		time.Sleep(promptly)
		s.is(m.jobs[0].Stats().Err, checkpoint.ErrPeer, "rank 1 has closed")
	})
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
