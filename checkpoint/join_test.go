package checkpoint_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about Join: which processes become the ranks of a job, and how it fails.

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

func TestAnUnwritableSpoolFencesNobody(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		readOnly := memfs.Intercept(memfs.New(), func(memfs.Op) error { return fs.ErrPermission })
		s.is(second(s.join(0, 1, func(c *checkpoint.Config) { c.SetSeams(readOnly, 0, 0) })), fs.ErrPermission, testSpool)
		m.commit(1)
	})
}

func TestAnImmutableStoreFailsJoinAtOnce(t *testing.T) {
	onSite(t, func(s *site) {
		var swaps atomic.Int64
		s.fail(tier.ErrProtected, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpSwap && swaps.Add(1) > 1 })
		s.within(promptly, func() { s.all(s.tryLaunch(3), tier.ErrProtected) })
	})
}

// wantRefused fails unless every rank of a launch soon gives an error, and none has written to the store.
func (s *site) wantRefused(kind error, edit func(*checkpoint.Config), words ...string) {
	s.Helper()
	s.within(30*time.Second, func() {
		s.all(s.tryLaunch(3, edit, func(c *checkpoint.Config) {
			c.Store = memstore.Intercept(s.store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
				if !slices.Contains([]string{memstore.OpRead, memstore.OpLoad, memstore.OpList}, op.Kind) {
					s.Errorf("a launch that is refused made the request %+v", op)
				}
				return do(ctx)
			})
		}), kind, words...)
	})
}

func refuseLive(c *checkpoint.Config) { c.RefuseLive = true }

func TestRefuseLiveLeavesALiveJobAlone(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2, refuseLive)
		m.commit(10)
		s.wantRefused(checkpoint.ErrBusy, refuseLive, "generation 1 is alive")
		m.commit(20)
		m.close()
		s.within(promptly, func() { m = s.launch(3, refuseLive).restore(20) })
		m.saveWith(30, checkpoint.SaveOptions{LocalOnly: true})
		m.crash()
		s.within(90*time.Second, func() { s.launch(3, refuseLive).restore(30) })
	})
}

func TestOfTwoLaunchesThatRefuseALiveJobOnlyOneStarts(t *testing.T) {
	onSite(t, func(s *site) {
		s.launch(1).crash()
		errs := parallel(2, func(int) error { return second(s.join(0, 1, refuseLive)) })
		if (errs[0] == nil) == (errs[1] == nil) {
			s.Fatalf("got %v", errs)
		}
		s.is(errors.Join(errs...), checkpoint.ErrBusy)
	})
}

func TestARunOfAnotherNameIsRefused(t *testing.T) {
	named := func(name string) func(*checkpoint.Config) { return func(c *checkpoint.Config) { c.RunName = name } }
	onSite(t, func(s *site) {
		s.launch(1, named("lama")).close() // A name counts only once the run has a checkpoint or a job.
		m := s.launch(2, named("llama"))
		s.wantRefused(checkpoint.ErrOtherRun, named("gpt"), `"llama"`, `"gpt"`)
		m.commit(10)
		m.close()
		s.launch(1).restore(10).close()
		s.wantRefused(checkpoint.ErrOtherRun, named("gpt"), `"llama"`)
		s.launch(3, named("llama")).restore(10)
	})
}
