package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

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
				if files := s.disks[0].Files(); spool != "" && (len(files) != 1 || !strings.Contains(files[0], "2-3")) {
					s.Errorf("the spool holds %v, want the latest checkpoint alone", files)
				}
			})
		})
	}
}

func TestOrderIsCommitOrder(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 11
		s.history(2, 1, 2, 3, 4, 5, 6, 7, 8, 100, 100, 9, 4) // id 1-10 spells before 1-9
		s.wantSteps(2, 3, 4, 5, 6, 7, 8, 100, 100, 9, 4)
		s.launch(2).restore(4)
	})
}

func TestWritesGoShardsManifestCatalogAndDeletesTheReverse(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last, s.config.Transfer.FullUploads = 1, true
		m := s.launch(2)
		m.commit(1)
		settle()
		var writes []string
		s.watch(func(op memstore.Op) {
			if _, file, _ := strings.Cut(op.Name, "/1-"); op.Kind == memstore.OpSwap || len(file) > 1 && op.Kind != memstore.OpRead {
				writes = append(writes, op.Kind+" "+strings.TrimRight(file, "01.shard"))
			}
		})
		m.commit(2)
		settle()
		m.crash()
		want := []string{"create 2/rank-", "create 2/rank-", "create 2/manifest", "swap ", "remove 1/manifest", "remove 1/rank-", "remove 1/rank-"}
		if !slices.Equal(writes, want) {
			s.Errorf("got %q, want %q", writes, want)
		}
	})
}

func TestASaveIsNoCheckpointUntilEveryRankHasMadeIt(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 1
		m := s.launch(3)
		m.commit(1)
		id, err := s.saveOn(m.jobs[0], 2, checkpoint.SaveOptions{})
		s.ok(err, second(s.saveOn(m.jobs[2], 2, checkpoint.SaveOptions{})))
		s.is(m.jobs[0].Wait(s.ctx, id), checkpoint.ErrStalled, "rank 1")
		if stats := m.jobs[0].Stats(); stats.LocalStep != 2 || stats.CommittedStep != 1 || stats.Backlog != 1 || stats.Lag < 30*time.Minute {
			s.Errorf("stats are %+v", stats)
		}
		status, err := s.run().Status(s.ctx)
		s.ok(err)
		if status.Pending != id || status.Ranks[0].Behind || !status.Ranks[1].Behind || status.Ranks[1].Host == "" || status.LastCommit.Step != 1 {
			s.Errorf("status is %+v", status)
		}
		s.is(m.jobs[2].Close(), checkpoint.ErrTimeout, "rank 1")
		m.crash()
		s.wantSteps(1)
		s.launch(3).restore(1)
	})
}

func TestSecondLaunchFencesTheFirst(t *testing.T) {
	onSite(t, func(s *site) {
		old := s.launch(2)
		old.commit(1)
		s.fail(errOutage, func(_ int, op memstore.Op) bool { return isUpload(0, op) })
		pending := old.save(2)
		s.loseDisks()
		s.launch(2).restore(1)
		s.heal()
		s.all(old.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, 3, checkpoint.SaveOptions{})) }), checkpoint.ErrFenced)
		s.all(old.wait(pending), checkpoint.ErrFenced)
		_, errs := old.tryRestore()
		s.all(errs, checkpoint.ErrFenced)
		s.all(old.each((*checkpoint.Job).Close), checkpoint.ErrFenced)
		s.wantSteps(1)
	})
}

func TestAJobOfADeletedRunCannotTouchItsSuccessor(t *testing.T) {
	onSite(t, func(s *site) {
		old := s.launch(1)
		old.commit(7)
		s.ok(s.store.Remove(s.ctx, s.store.Names()...))
		m := s.launch(1).restore(0) // the same generation, ids and spool, in another run
		s.is(second(s.saveOn(old.jobs[0], 8, checkpoint.SaveOptions{})), checkpoint.ErrFenced, "another run")
		m.commit(1, 2)
		m.restore(2)
		s.wantSteps(1, 2)
	})
}

func TestJoinNamesTheMissingRanks(t *testing.T) {
	for name, absent := range map[string]int{"rank 2": 2, "rank 0": 0} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				start := time.Now()
				errs := parallel(3, func(i int) error { return second(s.join((absent+1+i)%4, 4)) })
				s.all(errs, checkpoint.ErrTimeout, name)
				if took := time.Since(start); took < 5*time.Minute || took > 5*time.Minute+10*time.Second {
					s.Errorf("took %s of virtual time, want the Timeout", took)
				}
			})
		})
	}
}

func TestASeatIsOnlyForItsOwnLaunch(t *testing.T) {
	onSite(t, func(s *site) {
		launch := func(id string) func(*checkpoint.Config) { return func(c *checkpoint.Config) { c.LaunchID = id } }
		errs := parallel(3, func(i int) error {
			return second(s.join(min(i, 1), []int{2, 2, 3}[i], launch([]string{"a", "b", "a"}[i])))
		})
		s.all(errs, checkpoint.ErrTimeout)
		if seats := s.objects("seat/1"); len(seats) > 0 {
			s.Errorf("a stranger took a seat: %v", seats)
		}

		s.launch(2)
		s.is(second(s.join(1, 2)), checkpoint.ErrTimeout, "already running")
	})
}

func TestOfTwoProcessesWithOneRankOnlyOneJoins(t *testing.T) {
	onSite(t, func(s *site) {
		errs := parallel(4, func(i int) error {
			time.Sleep(time.Duration(i) * time.Second)
			return second(s.join([]int{0, 1, 1, 2}[i], 3))
		})
		s.ok(errs[0], errs[1], errs[3])
		s.is(errs[2], checkpoint.ErrTimeout, "another process took rank 1")
	})
}

func TestARankWaitingInADeadLaunchMovesToTheNext(t *testing.T) {
	onSite(t, func(s *site) {
		s.is(second(s.join(0, 2, func(c *checkpoint.Config) { c.Timeout = time.Second })), checkpoint.ErrTimeout)
		s.ok(parallel(2, func(rank int) error {
			time.Sleep(time.Duration(1-rank) * time.Minute)
			return second(s.join(rank, 2))
		})...)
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

func TestAnUnwritableSpoolFencesNobody(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		readOnly := memfs.Intercept(memfs.New(), func(memfs.Op) error { return fs.ErrPermission })
		s.is(second(s.join(0, 1, func(c *checkpoint.Config) { c.SetSeams(readOnly, 0, 0) })), fs.ErrPermission, testSpool)
		m.commit(1)
	})
}

func TestBadConfigsAreRefused(t *testing.T) {
	onSite(t, func(s *site) {
		for want, edit := range map[string]func(*checkpoint.Config){
			"a store is required": func(c *checkpoint.Config) { c.Store = nil },
			"rank 1 of 1":         func(c *checkpoint.Config) { c.Rank = 1 },
			"at least 3":          func(c *checkpoint.Config) { c.SpoolSaves = 2 },
			"needs a Spool":       func(c *checkpoint.Config) { c.Spool, c.Schedule.LocalEverySteps = "", 1 },
			"out of range":        func(c *checkpoint.Config) { c.Transfer.Memory = -1 },
			"http address":        func(c *checkpoint.Config) { c.Schedule.SpotURL = "yes" },
			"Last is -1":          func(c *checkpoint.Config) { c.Keep.Last = -1 },
		} {
			if _, err := s.join(0, 1, edit); err == nil || !strings.Contains(err.Error(), want) {
				s.Errorf("got %v, want %q", err, want)
			}
		}
		if names := s.store.Names(); len(names) > 0 {
			s.Errorf("wrote %v", names)
		}
	})
}

func TestSavingWithoutRestoringIsRefused(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 5)
		m := s.launch(1)
		s.is(second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{})), checkpoint.ErrNotRestored, "StartOver")
		m.jobs[0].StartOver()
		m.commit(1)
		m.close()
		s.wantSteps(5, 1)
		s.is(second(s.saveOn(m.jobs[0], 2, checkpoint.SaveOptions{})), checkpoint.ErrClosed)
		s.ok(m.jobs[0].Close())
	})
}

func TestRanksThatDisagreeOnTheStepAreRefused(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			if op.Kind == memstore.OpSwap { // or else a Save could hear of its own refusal
				time.Sleep(time.Second)
			}
			return do(ctx)
		})
		s.ok(m.each(func(job *checkpoint.Job) error {
			return second(s.saveOn(job, int64(1+job.Rank()), checkpoint.SaveOptions{}))
		})...)
		settle()
		// The next call says so, and is itself saved: calling it again is harmless.
		s.all(m.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, 3, checkpoint.SaveOptions{})) }),
			checkpoint.ErrRefused, "step 1 on rank 0 and step 2 on rank 1")
		s.ok(second(s.saveOn(m.jobs[1], 3, checkpoint.SaveOptions{})))
		m.commit(4)
		s.wantSteps(3, 4)
	})
}

func TestLostRepliesAreHarmless(t *testing.T) {
	onSite(t, func(s *site) {
		var mu sync.Mutex
		writes := map[string]int{}
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			err := do(ctx)
			mu.Lock()
			defer mu.Unlock()
			if op.Kind == memstore.OpSwap || op.Kind == memstore.OpCreate && writes[op.Name] == 0 {
				writes[op.Name]++
				return errOutage
			}
			return err
		})
		s.history(3, 1, 2)
		if list := s.list(); len(list) != 2 || list[1].ID != (checkpoint.ID{Generation: 1, Seq: 2}) {
			s.Errorf("got %+v", list)
		}
	})
}

func TestBuffersAreFreeWhenEachModeSaysSo(t *testing.T) {
	for name, mode := range map[string]checkpoint.Mode{"sync": checkpoint.ModeSync, "copy": checkpoint.ModeCopy, "borrow": checkpoint.ModeBorrow} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				slow := memfs.Intercept(s.disks[0], func(op memfs.Op) error {
					if op.Kind == memfs.OpOpen {
						time.Sleep(time.Second)
					}
					return nil
				})
				job := s.launch(1, func(c *checkpoint.Config) { c.SetSeams(slow, testChunk, testBlock) }).jobs[0]
				weights, cursor, log := make([]int32, 1000), 0, []byte{0}
				state := shard.State{"w": shard.Slice(weights), "cursor": shard.JSON(&cursor), "log": shard.Stream(
					func(w io.Writer) error { return second(w.Write(log)) },
					func(r io.Reader) error { return second(io.ReadFull(r, log)) })}
				for step := int64(1); step <= 3; step++ { // the same buffers each time
					weights[999], cursor, log[0] = int32(step), int(step), byte(step)
					start := time.Now()
					s.ok(second(job.SaveWith(s.ctx, step, state, checkpoint.SaveOptions{Mode: mode})))
					if waited := time.Since(start) > 0; waited != (mode == checkpoint.ModeSync) {
						s.Errorf("waited for the disk: %t", waited)
					}
					if cursor = -1; mode == checkpoint.ModeBorrow {
						s.ok(job.WaitLocal(s.ctx))
					}
					weights[999], log[0] = -1, 255
					settle()
				}
				s.ok(job.Close())
				for step := int64(1); step <= 3; step++ {
					snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(step))
					s.ok(err)
					s.ok(snapshot.Load(s.ctx, state), snapshot.Close())
					if int64(weights[999]) != step || int64(cursor) != step || !bytes.Equal(log, []byte{byte(step)}) {
						s.Errorf("step %d holds %d, %d and %d", step, weights[999], cursor, log)
					}
				}
			})
		})
	}
}

func TestABackgroundFailureIsReportedOnce(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		broken := errors.New("device fell off the bus")
		state := shard.State{"x": shard.Stream(func(io.Writer) error { return broken }, nil)}
		borrow := checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow}
		s.ok(second(m.jobs[0].SaveWith(s.ctx, 1, state, borrow)))
		s.is(second(s.saveOn(m.jobs[0], 2, borrow)), broken)
		m.commit(3)
		s.ok(second(m.jobs[0].SaveWith(s.ctx, 4, state, borrow)))
		s.is(m.jobs[0].Close(), broken)
		s.wantSteps(2, 3)
	})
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

func TestOneRankNeverPollsForItself(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Schedule = checkpoint.Schedule{Every: time.Minute, Stop: make(chan struct{})}
		s.watch(func(op memstore.Op) {
			if op.Kind == memstore.OpRead && strings.HasPrefix(op.Name, "group") {
				s.Errorf("read %s", op.Name)
			}
		})
		start := time.Now()
		m := s.launch(1).restore(0)
		m.commit(1)
		m.restore(1)
		if took := time.Since(start); took > 0 {
			s.Errorf("slept for %s", took)
		}
		settle()
	})
}

func TestProgressIsReported(t *testing.T) {
	onSite(t, func(s *site) {
		var last atomic.Pointer[checkpoint.Stats]
		s.config.OnProgress = func(stats checkpoint.Stats) { last.Store(&stats) }
		m := s.launch(1)
		s.fail(errOutage, isUpload)
		m.save(1)
		settle()
		if got := last.Load(); got.Saves != 1 || got.Commits != 0 || got.BacklogBytes != 14400 || !errors.Is(got.Err, errOutage) {
			s.Errorf("in the outage: %+v", got)
		}
		s.heal()
		m.close()
		if got := last.Load(); got.CommittedStep != 1 || got.Backlog != 0 || got.Lag != 0 || got.UploadedBytes < 14400 || got.Err != nil {
			s.Errorf("at the end: %+v", got)
		}
	})
}
