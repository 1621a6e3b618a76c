package checkpoint_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/imdsfake"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// These tests are about a job that is told to stop, as when its node is being evicted.

func stopOn(rank int, after time.Duration) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		stop := make(chan struct{})
		if c.Schedule.Stop = stop; c.Rank == rank {
			time.AfterFunc(after, func() { close(stop) })
		}
	}
}

func TestAStopOnOneRankStopsAllAtOneStep(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3, stopOn(2, 20*time.Second))
		saves, _ := m.train(1000, func(rank int, _ int64) time.Duration { return time.Duration(900+50*rank) * time.Millisecond })
		m.close()
		if len(saves) != 1 || saves[0] > 26 {
			s.Fatalf("saved at %v", saves)
		}
		s.wantSteps(saves[0])
	})
}

func TestEvictionFlushesWhileTheLoopIsStuck(t *testing.T) {
	for name, tc := range map[string]struct {
		upload time.Duration
		want   []int64
	}{
		"the newest, though local-only":  {15 * time.Second, []int64{1, 4}},
		"the one in flight, if no other": {25 * time.Second, []int64{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Transfer.FullUploads, s.config.SpoolSaves = true, 5
				m := s.launch(2, stopOn(1, time.Minute))
				start := time.Now()
				s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
					if isUpload(rank, op) {
						select {
						case <-time.After(tc.upload):
						case <-ctx.Done():
							return ctx.Err()
						}
					}
					return do(ctx)
				})
				m.commit(1)
				time.Sleep(time.Until(start.Add(59 * time.Second)))
				m.save(2, 3)
				m.saveWith(4, checkpoint.SaveOptions{LocalOnly: true})
				time.Sleep(30 * time.Second)
				m.crash()
				s.wantSteps(tc.want...)
			})
		})
	}
}

func TestOnlyANearNoticeStopsTheJob(t *testing.T) {
	service := new(imdsfake.Service)
	service.Schedule(
		imdsfake.Event{ID: "next week", Type: "Redeploy", NotBefore: time.Now().Add(7 * 24 * time.Hour)},
		imdsfake.Event{ID: "over", Type: "Reboot"})
	metadata := httptest.NewServer(service)
	defer metadata.Close()
	s := newSite(t)
	s.config.Schedule.SpotURL = metadata.URL
	m, warnedAt := s.launch(1), int64(0)
	saves, _ := m.train(3000, func(_ int, step int64) time.Duration {
		if warnedAt == 0 && strings.Contains(m.jobs[0].Stats().Warnings, `Redeploy event "next week"`) {
			warnedAt = step
		}
		if warnedAt > 0 && step == warnedAt+20 {
			service.Schedule(imdsfake.Event{Type: "Preempt", NotBefore: time.Now().Add(30 * time.Second)})
		}
		return 10 * time.Millisecond
	})
	m.close()
	if len(saves) != 1 || warnedAt == 0 || saves[0] < warnedAt+20 {
		t.Fatalf("it warned at step %d, and saved at %v", warnedAt, saves)
	}
	if why := m.jobs[0].WhyStopped(); why != checkpoint.StopEviction {
		t.Errorf("it stopped for %q", why)
	}
	s.wantSteps(saves[0])
}

func (s *site) slowUploads(d time.Duration) {
	s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
		if isUpload(rank, op) && !simSleep(ctx, d) {
			return ctx.Err()
		}
		return do(ctx)
	})
}

func TestAStopKeepsNoLessThanACrash(t *testing.T) {
	for _, upload := range []time.Duration{3 * time.Second, 15 * time.Second} {
		t.Run(fmt.Sprint(upload), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Transfer.FullUploads, s.config.SpoolSaves = true, 8
				s.config.Keep.EverySteps, s.config.Keep.Last = 5, 10
				m, start := s.launch(2, stopOn(1, time.Minute)), time.Now()
				s.slowUploads(upload)
				m.commit(1)
				time.Sleep(time.Until(start.Add(59 * time.Second)))
				m.save(2)
				m.saveWith(3, checkpoint.SaveOptions{Pin: "paper"})
				m.save(4, 5, 6)
				m.saveWith(7, checkpoint.SaveOptions{LocalOnly: true})
				time.Sleep(30 * time.Second)
				m.crash()
				if upload < 10*time.Second { // there was time for the newest, and for what must be kept
					s.loseDisks()
				}
				s.launch(2).restore(7)
				for _, step := range []int64{3, 5} {
					s.ok(second(s.run().Find(s.ctx, checkpoint.AtStep(step))))
				}
			})
		})
	}
}

func TestAStopEndsAJoinThatIsWaiting(t *testing.T) {
	for _, rank := range []int{0, 1} {
		t.Run(fmt.Sprint(rank), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.within(40*time.Second, func() {
					s.is(second(s.join(rank, 2, stopOn(rank, 10*time.Second))), checkpoint.ErrTimeout, "stopped", fmt.Sprint("rank ", 1-rank))
				})
			})
		})
	}
}

func TestAStopDuringAJoinThatEndsInTimeIsHeldForDue(t *testing.T) {
	onSite(t, func(s *site) {
		jobs := make([]*checkpoint.Job, 2)
		s.ok(parallel(2, func(rank int) (err error) {
			time.Sleep(time.Duration(rank) * 10 * time.Second)
			jobs[rank], err = s.join(rank, 2, stopOn(0, time.Second))
			return err
		})...)
		m := team{s, jobs}
		saves, _ := m.train(1000, eachSecond)
		m.close()
		s.wantSteps(saves[0])
	})
}

func TestAStopWithAFrozenRankEndsInTimeAndUploadsTheRest(t *testing.T) {
	for _, frozen := range []int{0, 2} {
		t.Run(fmt.Sprint(frozen), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(3, stopOn(1, time.Minute))
				start := time.Now()
				m.commit(1)
				s.fail(errOutage, func(rank int, _ memstore.Op) bool { return rank == frozen })
				m.save(2, 3)
				m.saveWith(4, checkpoint.SaveOptions{LocalOnly: true})
				m.jobs[frozen].Crash()
				s.within(time.Until(start.Add(95*time.Second)), func() {
					for rank, err := range m.each(func(job *checkpoint.Job) (err error) {
						for step := int64(5); err == nil; step++ {
							time.Sleep(time.Second)
							_, err = job.Due(s.ctx, step)
						}
						if job.Rank() != frozen {
							s.is(job.Close(), checkpoint.ErrTimeout, "told to stop")
						}
						return err
					}) {
						if rank != frozen {
							s.is(err, checkpoint.ErrTimeout, fmt.Sprint("rank ", frozen))
						}
					}
				})

				// Only the frozen rank's node is left.
				survivor := s.disks[frozen]
				s.loseDisks()
				s.disks[1] = survivor
				s.heal()
				s.launch(3).restore(4)
			})
		})
	}
}
