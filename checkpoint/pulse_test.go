package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// namedWithin is how soon a rank that has died must be named.
const namedWithin = 2 * time.Minute

func patient(c *checkpoint.Config) { c.Timeout, c.DrainTimeout, c.CommitTimeout = day, day, -1 }

func limits(d time.Duration) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) { c.Timeout, c.DrainTimeout = d, d }
}

// capped gives one rank a link so slow that a shard takes minutes.
func capped(rank int) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		if c.Rank == rank {
			c.Transfer.Bandwidth = 15
		}
	}
}

// isDeath fails unless err names a dead rank and its host.
func (s *site) isDeath(err error, rank int) {
	s.Helper()
	host, _ := os.Hostname()
	s.is(err, checkpoint.ErrTimeout, fmt.Sprintf("no sign of life from rank %d (on %s)", rank, host))
	s.is(err, checkpoint.ErrPeer)
}

// without returns the team of the other ranks.
func (m team) without(rank int) team {
	rest := team{site: m.site}
	for _, job := range m.jobs {
		if job.Rank() != rank {
			rest.jobs = append(rest.jobs, job)
		}
	}
	return rest
}

// neverAccuses fails if any rank is taken for dead at any time within d.
func (m team) neverAccuses(d time.Duration) {
	m.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		for _, job := range m.jobs {
			if err := job.Stats().Err; errors.Is(err, checkpoint.ErrPeer) {
				m.Fatalf("rank %d says: %v", job.Rank(), err)
			}
		}
	}
}

// freeze holds up the requests that match until thaw is called.
func (s *site) freeze(match func(rank int, op memstore.Op) bool) (thaw func()) {
	thawed := make(chan struct{})
	s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
		if match(rank, op) {
			select {
			case <-thawed:
			case <-ctx.Done():
			}
		}
		return do(ctx)
	})
	return func() { close(thawed) }
}

func TestARestoreWaitsForARankThatIsStillDownloading(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, 10 * time.Second, 5 * time.Minute} {
		for slow := range 2 {
			t.Run(fmt.Sprint(timeout, slow), func(t *testing.T) {
				onSite(t, func(s *site) {
					s.history(3, 1)
					s.disks[slow] = memfs.New()
					m, start := s.launch(3, limits(timeout), capped(slow)), time.Now()
					m.restore(1)
					if took := time.Since(start); took < timeout {
						s.Fatalf("it took only %s", took)
					}
				})
			})
		}
	}
}

func TestReadingASlowSpoolIsProgress(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		m, start := s.launch(2, limits(5*time.Second)), time.Now()
		s.ok(m.each(func(job *checkpoint.Job) error {
			_, state := model(job, 0)
			_, _, err := job.RestoreFunc(s.ctx, func(ctx context.Context, snapshot *checkpoint.Snapshot) (err error) {
				for i := 0; err == nil && i <= 20*job.Rank(); i++ {
					time.Sleep(time.Second)
					err = snapshot.Load(ctx, state)
				}
				return err
			})
			return err
		})...)
		if took, got := time.Since(start), m.jobs[1].Stats().DownloadedBytes; took < 20*time.Second || got > 0 {
			s.Fatalf("it took %s, and downloaded %d bytes", took, got)
		}
	})
}

func TestARestoreWaitsForTheUploadOfARankThatHasNotCalledIt(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3, limits(5*time.Second), capped(2))
		id := m.save(1)
		s.ok(m.each(func(job *checkpoint.Job) (err error) {
			if job.Rank() != 1 {
				s.ok(job.Wait(s.ctx, id))
			}
			_, state := model(job, 0)
			_, _, err = job.Restore(s.ctx, state)
			return err
		})...)
	})
}

func TestARestoreRushesALocalSaveForAsLongAsItMoves(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2, limits(5*time.Second), capped(1))
		m.saveWith(1, checkpoint.SaveOptions{LocalOnly: true})
		m.restore(1)
	})
}

func TestASalvageGoesOnWhileItMoves(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		s.fail(errOutage, isUpload)
		m.save(1)
		m.crash()
		s.heal()
		s.launch(3, limits(5*time.Second), capped(2)).restore(1)
	})
}

func TestSendingTheSameBytesAgainIsNoProgress(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.fail(errOutage, isUpload)
		m.save(1)
		m.crash()
		ctx, cancel := context.WithTimeout(s.ctx, time.Hour)
		defer cancel()
		s.ctx = ctx
		s.within(2*time.Minute, func() {
			errs := s.tryLaunch(2, limits(time.Minute), func(c *checkpoint.Config) { c.Transfer.Bandwidth = 1000 })
			s.all(errs, checkpoint.ErrSalvage, "no rank moved any bytes")
			s.all(errs, checkpoint.ErrTimeout)
		})
	})
}

func TestARestoreEndsSoonAfterTheLastProgress(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		m := s.launch(2, limits(16*time.Second))
		s.within(30*time.Second, func() {
			_, errs := m.without(1).tryRestore()
			s.all(errs, checkpoint.ErrTimeout, "rank 1 of 2", "16s")
		})
	})
}

func TestADeadRankIsNamedByEveryCallThatWaitsForIt(t *testing.T) {
	calls := map[string]func(s *site, job *checkpoint.Job) error{
		"Restore": func(s *site, job *checkpoint.Job) error {
			_, state := model(job, 0)
			_, _, err := job.Restore(s.ctx, state)
			return err
		},
		"Due": func(s *site, job *checkpoint.Job) (err error) {
			for step := int64(1); err == nil && step < 1000; step++ {
				time.Sleep(time.Second)
				_, err = job.Due(s.ctx, step)
			}
			return err
		},
		"Wait": func(s *site, job *checkpoint.Job) error {
			id, _ := s.saveOn(job, 2, checkpoint.SaveOptions{})
			err := job.Wait(s.ctx, id)
			s.is(err, checkpoint.ErrStalled)
			return err
		},
		"Close": func(s *site, job *checkpoint.Job) error {
			s.ok(second(s.saveOn(job, 2, checkpoint.SaveOptions{})))
			return job.Close()
		},
	}
	for name, call := range calls {
		for dead := range 2 {
			if name == "Due" && dead == 0 { // Without rank 0 no round begins, so Due does not wait.
				continue
			}
			t.Run(fmt.Sprint(name, dead), func(t *testing.T) {
				onSite(t, func(s *site) {
					m := s.launch(3, patient, func(c *checkpoint.Config) { c.Schedule.Every = 5 * time.Second })
					m.commit(1)
					settle()
					m.jobs[dead].Crash()
					s.within(namedWithin, func() {
						for _, err := range m.without(dead).each(func(job *checkpoint.Job) error { return call(s, job) }) {
							s.isDeath(err, dead)
						}
					})
				})
			})
		}
	}
}

func TestARankThatGivesUpOnADeadOneIsNotBlamedAlone(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3, patient)
		m.commit(1)
		settle()
		m.jobs[1].Crash()
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 2 && strings.HasSuffix(op.Name, "/bulletin") })
		for _, err := range m.without(1).each(func(job *checkpoint.Job) error {
			s.ok(second(s.saveOn(job, 2, checkpoint.SaveOptions{})))
			return job.Close()
		}) {
			s.isDeath(err, 1)
		}
	})
}

func TestADeadRankIsNamedInStatsAndTheLogWheneverItDies(t *testing.T) {
	for dead := range 2 {
		for after := time.Duration(0); after < 40*time.Second; after += 7 * time.Second {
			t.Run(fmt.Sprint(dead, after), func(t *testing.T) {
				onSite(t, func(s *site) {
					var logs [3]bytes.Buffer
					m := s.launch(3, patient, func(c *checkpoint.Config) { c.Logger = slog.New(slog.NewTextHandler(&logs[c.Rank], nil)) })
					time.Sleep(after)
					m.jobs[dead].Crash()
					m.neverAccuses(30 * time.Second)
					time.Sleep(namedWithin - 30*time.Second)
					for _, job := range m.without(dead).jobs {
						s.isDeath(job.Stats().Err, dead)
						job.Crash()
						if log := logs[job.Rank()].String(); strings.Count(log, "no sign of life") != 1 {
							s.Errorf("rank %d logged:\n%s", job.Rank(), log)
						}
					}
				})
			})
		}
	}
}

func TestJoinNamesARankThatDiesInItsSeat(t *testing.T) {
	for dead := range 2 {
		for _, arrived := range []int{3, 4} { // With all four, it dies during the salvage.
			t.Run(fmt.Sprint(dead, arrived), func(t *testing.T) {
				onSite(t, func(s *site) {
					m := s.launch(4)
					s.fail(errOutage, isUpload)
					m.save(1)
					m.crash()
					var died atomic.Bool
					s.fail(errOutage, func(rank int, op memstore.Op) bool { return isUpload(rank, op) || rank == dead && died.Load() })
					time.AfterFunc(time.Minute, func() { died.Store(true) })
					ctx, cancel := context.WithTimeout(s.ctx, time.Minute+namedWithin)
					defer cancel()
					s.ctx = ctx
					for rank, err := range parallel(arrived, func(rank int) error { return second(s.join(rank, 4, patient)) }) {
						if rank != dead {
							s.isDeath(err, dead)
						}
					}
				})
			})
		}
	}
}

func TestAStaleLaunchThatIsFormingDoesNotEndAJoin(t *testing.T) {
	onSite(t, func(s *site) {
		s.is(second(s.join(0, 2, limits(time.Minute))), checkpoint.ErrTimeout)
		s.ok(parallel(2, func(rank int) error {
			time.Sleep(time.Duration(1-rank) * 10 * time.Minute)
			return second(s.join(rank, 2, patient))
		})...)
	})
}

func TestARankThatIsLateIsNotDead(t *testing.T) {
	onSite(t, func(s *site) {
		s.ok(parallel(3, func(rank int) error {
			time.Sleep(time.Duration(rank) * 10 * time.Minute)
			return second(s.join(rank, 3, patient))
		})...)
	})
}

func TestASaveThatDoesNotNeedTheDeadRankIsAwaited(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3, patient, capped(2))
		id := m.save(1)
		time.Sleep(time.Second)
		m.jobs[1].Crash()
		s.ok(m.without(1).wait(id)...)
		s.isDeath(m.jobs[0].Stats().Err, 1)
	})
}

func TestCloseFinishesItsUploadAlthoughARankIsDead(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2, patient, capped(0))
		m.jobs[1].Crash()
		s.ok(second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{})))
		s.isDeath(m.jobs[0].Close(), 1)
		s.object("1-1/rank-0.shard")
	})
}

func TestTroubleWithTheStoreIsNoDeath(t *testing.T) {
	is := func(kinds ...string) func(int, memstore.Op) bool {
		return func(_ int, op memstore.Op) bool { return strings.Contains(strings.Join(kinds, " "), op.Kind) }
	}
	troubles := map[string]func(int, memstore.Op) bool{
		"all": everything, "writes": is(memstore.OpCreate, memstore.OpSwap), "creates": is(memstore.OpCreate), "swaps": is(memstore.OpSwap),
		"reads": is(memstore.OpLoad, memstore.OpList, memstore.OpRead), "lists": is(memstore.OpList), "removes": is(memstore.OpRemove),
	}
	for name, match := range troubles {
		for _, hangs := range []bool{false, true} {
			t.Run(fmt.Sprint(name, hangs), func(t *testing.T) {
				onSite(t, func(s *site) {
					m := s.launch(3)
					for _, lasts := range []time.Duration{41 * time.Second, 77 * time.Second, 10 * time.Minute} {
						m.neverAccuses(lasts / 3)
						end := s.heal
						if hangs {
							end = s.freeze(match)
						} else {
							s.fail(tier.ErrNoSpace, match)
						}
						m.neverAccuses(lasts)
						end()
					}
					m.neverAccuses(namedWithin)
					m.commit(1)
				})
			})
		}
	}
}

func TestASlowRankIsNotDead(t *testing.T) {
	for slow := range 2 {
		t.Run(fmt.Sprint(slow), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(2)
				s.intercept(func(ctx context.Context, rank int, _ memstore.Op, do func(context.Context) error) error {
					if rank == slow {
						simSleep(ctx, 25*time.Second)
					}
					return do(ctx)
				})
				m.neverAccuses(10 * time.Minute)
			})
		})
	}
}

func TestARankThatHasClosedIsNotDead(t *testing.T) {
	for closed := range 2 {
		t.Run(fmt.Sprint(closed), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(3)
				m.saveWith(1, checkpoint.SaveOptions{LocalOnly: true}) // Rank 0 then leaves the run open.
				settle()
				s.ok(m.jobs[closed].Close())
				m.neverAccuses(10 * time.Minute)
			})
		})
	}
}

func TestAFrozenRankIsForgiven(t *testing.T) {
	for frozen := range 2 {
		t.Run(fmt.Sprint(frozen), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(3, patient)
				thaw := s.freeze(func(rank int, _ memstore.Op) bool { return rank == frozen })
				id := m.save(1)
				for _, err := range m.without(frozen).wait(id) {
					s.isDeath(err, frozen)
				}
				time.Sleep(time.Hour + time.Second/2)
				thaw()
				m.restore(1).commit(2) // They begin before anybody has heard that it is back.
				time.Sleep(promptly)
				m.neverAccuses(namedWithin)
				s.wantSteps(1, 2)
			})
		})
	}
}

func TestSignsOfLifeLeaveADirectoryWithTheirGeneration(t *testing.T) {
	onSite(t, func(s *site) {
		disk := memfs.New()
		inDirectory := func(c *checkpoint.Config) { c.Store = dirstore.New(disk, "/store") }
		m := s.launch(2, inDirectory)
		time.Sleep(5*time.Minute + time.Second)
		m.crash()
		if files := containing(disk.Files(), "/1/"); len(files) != 7 {
			s.Fatalf("the store has %v, want two seats, two beats, the roster, and the bulletin's two files", files)
		}
		m = s.launch(1, inDirectory)
		m.commit(1)
		m.close()
		if left := containing(disk.Files(), "/1/"); len(left) > 0 {
			s.Fatalf("the store still has %v", left)
		}
	})
}

func TestAFencedJobLeavesNoSignsOfLife(t *testing.T) {
	onSite(t, func(s *site) {
		s.launch(2)
		s.launch(1).commit(1)
		settle()
		s.watch(func(op memstore.Op) {
			if strings.Contains(op.Name, "/1/") && (op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap) {
				s.Errorf("it still writes %s", op.Name)
			}
		})
		settle()
	})
}

func TestSignsOfLifeDoNotPileUp(t *testing.T) {
	onSite(t, func(s *site) {
		s.launch(3)
		time.Sleep(time.Hour + time.Second)
		if left := append(s.objects("/beat"), s.objects("/bulletin")...); len(left) != 4 {
			s.Fatalf("the store has %v, want a beat for each rank and the bulletin", left)
		}
		s.launch(1).commit(1) // The first job is still alive.
		settle()
		s.launch(1).restore(1).commit(2)
		settle()
		if left := append(s.objects("/1/"), s.objects("/2/")...); len(left) > 0 {
			s.Fatalf("the store still has %v", left)
		}
	})
}

func TestStatusKeepsToItsDeadlineOnAStoreWithNoClock(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		settle()
		m.crash()
		run, err := checkpoint.OpenRun(s.ctx, struct{ tier.Store }{s.store}, checkpoint.RunOptions{})
		s.ok(err)
		ctx, cancel := context.WithTimeout(s.ctx, 5*time.Second)
		defer cancel()
		status, err := run.Status(ctx)
		s.ok(err)
		if status.Liveness != checkpoint.LivenessUnknown {
			s.Errorf("the status is %+v", status)
		}
	})
}
