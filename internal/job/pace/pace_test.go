package pace

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// newPacers returns the pacers of a job. The first so many take part in rounds.
func newPacers(t *testing.T, rules Rules, world, running int) []*Pacer {
	var cat catalog.Catalog
	cat.Begin(catalog.NewLaunch("", world))
	store, pacers := memstore.New(), make([]*Pacer, world)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for rank := range pacers {
		pacers[rank] = New(rules, group.Group{Store: store, Term: cat.Term(), Rank: rank, World: world})
		if rank < running {
			wg.Go(func() { pacers[rank].Run(t.Context()) })
		}
	}
	return pacers
}

// train has each rank take steps at its own speed until it is told to stop or has taken
// them all, and returns the steps at which each was told to save.
func train(t *testing.T, pacers []*Pacer, steps int64, stepTimes ...time.Duration) [][]int64 {
	saves := make([][]int64, len(pacers))
	var wg sync.WaitGroup
	for rank, p := range pacers {
		wg.Go(func() {
			for step := int64(1); step <= steps; step++ {
				time.Sleep(stepTimes[rank])
				answer, err := p.Due(t.Context(), step)
				if err != nil {
					t.Error(err)
				}
				if answer.Save {
					saves[rank] = append(saves[rank], step)
				}
				if answer.Stop {
					return
				}
			}
		})
	}
	wg.Wait()
	return saves
}

func TestRulesThatCountStepsNeedNoStore(t *testing.T) {
	p := New(Rules{EverySteps: 4, LocalEverySteps: 2}, group.Group{World: 8})
	for i, want := range []Answer{{}, {Save: true, LocalOnly: true}, {}, {Save: true}} {
		if got, ok := p.TryDue(int64(i + 1)); !ok || got != want {
			t.Errorf("step %d: got %+v, %t; want %+v", i+1, got, ok, want)
		}
	}
}

func TestRanksOfDifferentSpeedsStopAtOneStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacers := newPacers(t, Rules{Notice: time.Minute}, 3, 3)
		time.AfterFunc(10*time.Second, func() { pacers[2].Stop(Request{Deadline: time.Now().Add(time.Minute)}) })
		saves := train(t, pacers, 1000, 100*time.Millisecond, 300*time.Millisecond, time.Second)
		if len(saves[0]) != 1 || !slices.Equal(saves[0], saves[1]) || !slices.Equal(saves[0], saves[2]) {
			t.Errorf("the ranks saved at %v, and not once at the same step", saves)
		}
	})
}

func TestRanksAgreeOnACadence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saves := train(t, newPacers(t, Rules{Every: time.Minute}, 2, 2), 200, time.Second, 1100*time.Millisecond)
		if len(saves[0]) != 3 || !slices.Equal(saves[0], saves[1]) {
			t.Errorf("in 200 seconds the ranks saved at %v, and not at the same three steps", saves)
		}
	})
}

func TestARankThatHasClosedHoldsUpOnlyWhatItDidNotAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacers := newPacers(t, Rules{Notice: time.Minute}, 2, 1)
		slow, closed := pacers[0], pacers[1]
		for step := range int64(3) {
			closed.TryDue(step + 1)
		}
		if err := group.Post(t.Context(), closed.group, group.DeparturesDir+"/1", closed.Position()); err != nil {
			t.Fatal(err)
		}
		slow.Stop(Request{Deadline: time.Now().Add(time.Hour)})
		synctest.Wait()

		due := func(ctx context.Context, step int64) (Answer, error) {
			ctx, cancel := wait.Limit(ctx, time.Minute)
			defer cancel()
			return slow.Due(ctx, step)
		}
		for step := range int64(3) {
			if answer, err := due(t.Context(), step+1); err != nil || answer.Stop {
				t.Errorf("step %d: got %+v, %v; want the answer that the other rank had", step+1, answer, err)
			}
		}
		if answer, err := due(t.Context(), 4); !errors.Is(err, fault.ErrTimeout) {
			t.Errorf("step 4: got %+v, %v; want a timeout", answer, err)
		}
	})
}

func TestARoundThatFailsAsRank0ClosesFailsNoAnswerThatItGave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacers := newPacers(t, Rules{Notice: time.Minute}, 2, 0)
		closing, slow := pacers[0], pacers[1]
		closing.TryDue(1)
		slow.promise("round")
		go func() {
			time.Sleep(10 * time.Second) // By now the slow rank has looked for departures, and found none.
			if err := group.Post(t.Context(), closing.group, group.DeparturesDir+"/0", closing.Position()); err != nil {
				t.Error(err)
			}
			slow.mu.Lock()
			defer slow.mu.Unlock()
			slow.err = fault.ErrPeer
			slow.changed.Notify()
		}()
		if _, err := slow.Due(t.Context(), 1); err != nil {
			t.Errorf("step 1, which rank 0 answered for: %v", err)
		}
		if _, err := slow.Due(t.Context(), 2); !errors.Is(err, fault.ErrPeer) {
			t.Errorf("step 2: got %v, want the round's error", err)
		}
	})
}

func TestADepartureMayArriveAfterTheRoundThatItFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacers := newPacers(t, Rules{Notice: time.Minute}, 2, 0)
		closing, slow := pacers[0], pacers[1]
		closing.TryDue(1)
		slow.promise("round")
		slow.err = fault.ToRemote(fault.ErrClosed)
		time.AfterFunc(100*time.Millisecond, func() {
			if err := group.Post(t.Context(), closing.group, group.DeparturesDir+"/0", closing.Position()); err != nil {
				t.Error(err)
			}
		})
		if _, err := slow.Due(t.Context(), 1); err != nil {
			t.Errorf("step 1, which rank 0 answered for: %v", err)
		}
		if _, err := slow.Due(t.Context(), 2); !errors.Is(err, fault.ErrClosed) {
			t.Errorf("step 2: got %v, want the round's error", err)
		}
	})
}
