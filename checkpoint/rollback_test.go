package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about Job.Rollback, which takes a running job back to a checkpoint.

// tryRollback fails the test if a rank succeeds with anything but the state of the step.
func (m team) tryRollback(to checkpoint.Selector, step int64) []error {
	return m.each(func(job *checkpoint.Job) error {
		got, state := model(job, 0)
		from, err := job.Rollback(m.ctx, to, state)
		if want, _ := model(job, step); err == nil && (from.Step != step || !slices.Equal(got, want)) {
			m.Errorf("rank %d went back to step %d, or lacks the state of step %d", job.Rank(), from.Step, step)
		}
		return err
	})
}

// logBuffer keeps the warnings of all ranks.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *site) logWarnings() *logBuffer {
	b := &logBuffer{}
	s.config.Logger = slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return b
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestRollbackDiscardsWhatIsPendingAndGoesOn(t *testing.T) {
	for _, c := range []struct {
		world, copies int
		spool         string
	}{{1, 0, testSpool}, {3, 0, testSpool}, {4, 1, testSpool}, {2, 0, ""}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			onFastSite(t, func(s *site) {
				s.config.Spool, s.config.Peers.Copies = c.spool, c.copies
				log := s.logWarnings()
				m := s.launch(c.world)
				kept, rejected := m.commit(10), m.commit(20)
				pending := rejected
				if c.spool != "" {
					pending = m.saveWith(30, checkpoint.SaveOptions{LocalOnly: true, Mode: checkpoint.ModeBorrow})
				}
				s.within(promptly, func() { s.ok(m.tryRollback(checkpoint.AtStep(10), 10)...) })
				s.ok(m.wait(kept)...)
				s.all(m.wait(rejected), checkpoint.ErrAbandoned)
				s.all(m.wait(pending), checkpoint.ErrAbandoned)
				if list := s.list(); len(list) != 2 || list[1].Status != checkpoint.StatusRejected {
					s.Errorf("the run has %+v", list)
				}
				if stats := m.jobs[0].Stats(); stats.Commits != 2 || stats.CommittedStep != 10 || stats.Err != nil {
					s.Errorf("the figures are %+v", stats)
				}
				if c.copies > 0 {
					m.protect(11, checkpoint.SaveOptions{LocalOnly: true})
				}
				m.commit(12)
				m.close()
				if text := log.String(); strings.Count(text, "\n") != c.world || strings.Count(text, "rolled back") != c.world {
					s.Errorf("the log has\n%s", text)
				}
				s.launch(2).restore(12)
			})
		})
	}
}

func TestNoRestartBringsBackWhatARollbackDiscarded(t *testing.T) {
	onFastSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(10, 20)
		s.fail(errOutage, isUpload)
		pinned := m.saveWith(30, checkpoint.SaveOptions{Pin: "paper"})
		m.saveWith(31, checkpoint.SaveOptions{LocalOnly: true})
		waiter := make(chan error)
		go func() { waiter <- m.jobs[1].Wait(s.ctx, pinned) }()
		s.ok(m.tryRollback(checkpoint.AtStep(10), 10)...)
		s.is(<-waiter, checkpoint.ErrAbandoned)
		if skipped := m.jobs[1].Stats().Skipped; skipped != 1 {
			s.Errorf("%d saves are counted as skipped", skipped)
		}
		m.crash()
		s.heal()
		s.launch(2).restore(10).close()

		s.ok(s.store.Remove(s.ctx, format.CatalogName))
		_, _, err := checkpoint.Repair(s.ctx, s.store, s.runOptions())
		s.ok(err)
		s.launch(2).restore(10)
	})
}

func TestARollbackToNothingChangesNothing(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		m.commit(10)
		m.saveWith(15, checkpoint.SaveOptions{LocalOnly: true})
		s.all(m.tryRollback(checkpoint.AtStep(15), 0), checkpoint.ErrNotFound, "step 15")
		s.all(m.each(func(job *checkpoint.Job) error {
			return second(job.Rollback(s.ctx, checkpoint.Latest(), []shard.State{nil, shard.Of(&struct{ F func() }{}), nil}[job.Rank()]))
		}), shard.ErrInvalid, `"F"`)
		m.restore(15).commit(20)
		s.fail(errOutage, isUpload)
		m.save(30)
		s.within(promptly, func() { s.all(m.tryRollback(checkpoint.AtStep(25), 0), checkpoint.ErrNotFound, "pruned") })
		s.ok(m.tryRollback(checkpoint.AtStep(15), 15)...)
	})
}

func TestARollbackDoesNotCrossAStartOver(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 10)
		m := s.launch(1)
		m.jobs[0].StartOver()
		m.diverge(5, "trained")
		s.all(m.tryRollback(checkpoint.AtStep(10), 0), checkpoint.ErrNotFound, "StartOver")
		s.all(m.tryRollback(checkpoint.NoNaN(), 0), checkpoint.ErrNotFound, "StartOver")
		m.commit(6, 7)
		s.ok(m.tryRollback(checkpoint.AtStep(6), 6)...)
		s.ok(m.tryRollback(checkpoint.NoNaN(), 6)...)
	})
}

func TestARollbackWhoseTargetIsThenMarkedDamagedFails(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		id := m.commit(10)
		var once sync.Once
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			err := do(ctx)
			if op.Kind == memstore.OpSwap && op.Name == format.CatalogName {
				once.Do(func() { // A verify records its finding just after the rollback's swap.
					s.ok(second(catalog.Update(ctx, s.store, func(c *catalog.Catalog) error {
						c.MarkDamaged(format.ID(id), format.ID(id), "rot")
						return nil
					})))
				})
			}
			return err
		})
		s.all(m.tryRollback(checkpoint.AtStep(10), 0), checkpoint.ErrCorrupt, "rolled back", "rot")
	})
}

func TestRollbacksAreNotCountedAsRestarts(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		m.commit(10)
		for range 3 {
			_, state := model(m.jobs[0], 0)
			if from, err := m.jobs[0].Rollback(s.ctx, checkpoint.Latest(), state); err != nil || from.Restarts != 0 {
				s.Errorf("got %d restarts and %v", from.Restarts, err)
			}
		}
	})
}

func TestARankThatDiesInARollbackIsSoonNamed(t *testing.T) {
	for victim := range 2 {
		t.Run(fmt.Sprint(victim), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(2)
				m.commit(10)
				s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == victim && strings.Contains(op.Name, "/3/") })
				time.AfterFunc(promptly, m.jobs[victim].Abort)
				s.within(2*time.Minute, func() {
					s.is(m.tryRollback(checkpoint.Latest(), 0)[1-victim], checkpoint.ErrPeer, "has been rolled back")
				})
			})
		})
	}
}

func TestARollbackWaitsForTheSaveThatItNeeds(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		for _, to := range []checkpoint.Selector{checkpoint.NoNaN(), checkpoint.AtStep(10)} {
			s.fail(errOutage, isUpload)
			id := m.save(10)
			time.AfterFunc(time.Minute, s.heal)
			s.ok(m.tryRollback(to, 10)...)
			s.ok(m.wait(id)...)
		}
	})
}

func TestARollbackKeepsTheSaveFromWhichTheJobResumed(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.history(2, 5)
		s.crashWith(2, 10)
		m := s.launch(2).restore(10)
		time.AfterFunc(time.Minute, s.heal)
		s.ok(m.tryRollback(checkpoint.Latest(), 10)...)
	})
}

func TestAReplacedJobCannotRollItsSuccessorBack(t *testing.T) {
	onSite(t, func(s *site) {
		old := s.launch(1)
		old.commit(10)
		s.launch(1).restore(10).commit(20)
		s.all(old.tryRollback(checkpoint.AtStep(10), 0), checkpoint.ErrFenced)
		s.launch(1).restore(20)
	})
}

func TestARollbackNeedsEveryRank(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		m.commit(10, 20)
		s.all(team{s, m.jobs[:2]}.tryRollback(checkpoint.AtStep(10), 0), checkpoint.ErrTimeout, "rank 2")
		m.commit(30)
	})
}

func TestAStopOutlastsARollback(t *testing.T) {
	onSite(t, func(s *site) {
		stop := make(chan struct{})
		m := s.launch(2, func(c *checkpoint.Config) {
			c.Schedule.Stop, c.Schedule.Grace = []chan struct{}{make(chan struct{}), stop}[c.Rank], time.Minute
		})
		m.commit(100)
		close(stop)
		synctest.Wait()
		s.ok(m.tryRollback(checkpoint.Latest(), 100)...)
		if saves, _ := m.train(20, eachSecond); len(saves) != 1 || m.jobs[0].WhyStopped() != checkpoint.StopRequested {
			s.Errorf("it saved at %v, and stopped for %q", saves, m.jobs[0].WhyStopped())
		}
		m.close()
	})
}

func TestAbortEndsARollback(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(10)
		time.AfterFunc(time.Second, m.jobs[0].Abort)
		s.within(promptly, func() { s.all(team{s, m.jobs[:1]}.tryRollback(checkpoint.Latest(), 0), checkpoint.ErrClosed) })
	})
}

// TestSimRollbacks has jobs save, roll back and crash at random, on a store that delays requests and
// loses them or their replies. Each save has a state of its own. Whatever is loaded must be a whole
// save, and none that a rollback has discarded once any rank has heard that it succeeded.
func TestSimRollbacks(t *testing.T) {
	var rollbacks, interrupted atomic.Int64
	for seed := range uint64(*simSeeds) / 10 {
		synctest.Test(t, func(t *testing.T) {
			r := &rollbackSim{site: newSite(t), seed: seed, rng: rand.New(rand.NewPCG(seed, 1)), discarded: map[int64]bool{}}
			for range 3 {
				r.launch(r.roll(4) > 0)
			}
			r.launch(false)
			r.verify()
			rollbacks.Add(r.rollbacks)
			interrupted.Add(r.interrupted)
		})
	}
	t.Logf("%d calls succeeded, and %d were interrupted", rollbacks.Load(), interrupted.Load())
	if *simSeeds >= 100 && (rollbacks.Load() == 0 || interrupted.Load() == 0) {
		t.Error("no rollback succeeded, or none was interrupted")
	}
}

// rollbackSim gives each save a step that no other has, so a step names a state.
type rollbackSim struct {
	*site
	seed uint64

	mu                     sync.Mutex
	rng                    *rand.Rand
	last                   int64 // the highest step that a launch has planned
	discarded              map[int64]bool
	rollbacks, interrupted int64
}

func (r *rollbackSim) roll(n int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rng.IntN(n)
}

func (r *rollbackSim) launch(faulty bool) {
	r.config.FastResume, r.config.Peers.Copies, r.config.Keep.Last = r.roll(2) == 0, r.roll(2), r.roll(4)
	ctx, crash := context.WithCancel(r.ctx)
	defer crash()
	lossy := faulty && r.roll(2) == 0
	r.intercept(func(request context.Context, _ int, _ memstore.Op, do func(context.Context) error) error {
		time.Sleep(time.Duration(r.roll(40)) * time.Millisecond)
		switch fate := r.roll(40); {
		case ctx.Err() != nil || lossy && fate == 0:
			return errOutage
		case lossy && fate == 1:
			return errors.Join(do(request), errOutage)
		}
		return do(request)
	})
	if faulty {
		time.AfterFunc(time.Duration(r.roll(12_000))*time.Millisecond, crash)
	}
	plan, first, world := make([]int, 12), r.last+1, 1+r.roll(4)
	for i := range plan {
		plan[i] = r.roll(8)
	}
	r.last += int64(len(plan))
	site := &site{T: r.T, ctx: ctx, store: r.store, disks: r.disks, config: r.config}
	site.intercept(*r.hook.Load())
	errs := parallel(world, func(rank int) error {
		job, err := site.join(rank, world, func(c *checkpoint.Config) { c.LaunchID = fmt.Sprint(first) })
		if err == nil {
			defer job.Crash()
			defer context.AfterFunc(ctx, job.Abort)()
			err = r.train(ctx, job, first, plan)
		}
		if err != nil {
			crash()
		}
		return err
	})
	r.heal()
	if err := errors.Join(errs...); err != nil && !faulty {
		r.Fatalf("seed %d: %v", r.seed, err)
	}
}

func (r *rollbackSim) train(ctx context.Context, job *checkpoint.Job, first int64, plan []int) error {
	got, state := model(job, 0)
	from, found, err := job.Restore(ctx, state)
	if found {
		r.checkLoaded(job, from.Step, got)
	}
	for i := 0; err == nil && i < len(plan); i++ {
		time.Sleep(time.Duration(r.roll(300)) * time.Millisecond)
		step := first + int64(i)
		if plan[i] > 1 {
			_, state := model(job, step)
			_, err = job.SaveWith(ctx, step, state, checkpoint.SaveOptions{LocalOnly: plan[i] == 2, Mode: checkpoint.Mode(plan[i] % 3)})
			continue
		}
		from, err = job.Rollback(ctx, []checkpoint.Selector{checkpoint.NoNaN(), checkpoint.AtStep(step - 2)}[plan[i]], state)
		r.noteRollback(from.Step, step, err)
		if err == nil && plan[i] == 1 && from.Step != step-2 {
			r.Errorf("seed %d: a rollback to step %d loaded step %d", r.seed, step-2, from.Step)
		}
		if err == nil {
			r.checkLoaded(job, from.Step, got)
		} else if errors.Is(err, checkpoint.ErrNotFound) {
			err = nil
		}
	}
	if err == nil {
		err = job.Close()
	}
	return err
}

func (r *rollbackSim) noteRollback(to, from int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.rollbacks++
		for step := to + 1; step <= from; step++ {
			r.discarded[step] = true
		}
	} else if !errors.Is(err, checkpoint.ErrNotFound) {
		r.interrupted++
	}
}

func (r *rollbackSim) checkLoaded(job *checkpoint.Job, step int64, got []float32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if want, _ := model(job, step); r.discarded[step] || !slices.Equal(got, want) {
		r.Errorf("seed %d: rank %d loaded step %d, which was discarded or is not whole", r.seed, job.Rank(), step)
	}
}
