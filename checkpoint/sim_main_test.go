package checkpoint_test

// The simulation runs the real code, through its public API, in virtual time, on
// a store and disks in memory. A seed decides the jobs, the faults and what an
// operator does meanwhile. A model judges each change to the store as it lands.
//
// Faults depend only on the seed, the request and the virtual time. Polls have random
// jitter, and goroutines that wake at the same instant may run in any order, so a
// failing seed can need -count to fail again. It therefore prints its trace at once.

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memnet"
	"github.com/cairnckpt/cairn/retention"
)

var (
	simSeeds = flag.Int("sim.seeds", simEnough, "how many seeds to simulate")
	simFirst = flag.Int("sim.first", 1, "the first of those seeds")
	simOn    = flag.Bool("sim.continue", false, "go on after a seed has failed")
	simSeed  = flag.Int("sim.seed", 0, "simulate only this seed, with a trace")
)

// sim is the world of one seed.
type sim struct {
	t       *testing.T
	rng     *simRand // for the goroutine that directs
	began   time.Time
	running sync.WaitGroup // ranks, and requests that are still on their way

	keep      retention.Policy
	latency   time.Duration
	mayRot    bool
	mirror    *simStore   // what operators copy checkpoints to
	stores    []*simStore // the run's own, and then any fork of it
	nodes     []*simNode
	net       memnet.Network
	launches  int
	operators int
	rotted    atomic.Bool // in any store

	mu        sync.Mutex
	saves     map[int]*simSave // by version
	files     map[simPath]simFile
	released  map[simID]time.Time // when a save's own launch last deleted a file of it
	hindsight []func()            // checks that need to know how the seed ends
	disks     []*memfs.FS         // all that there have been
	tally     simTally
	failures  []string

	traceMu sync.Mutex
	trace   []simEvent
}

func newSim(t *testing.T, seed int) *sim {
	s := &sim{
		t: t, rng: newSimRand(uint64(seed), 0), began: time.Now(),
		saves: map[int]*simSave{}, files: map[simPath]simFile{}, released: map[simID]time.Time{}, tally: simTally{},
	}
	s.keep = simPick(s.rng, retention.Policy{}, retention.Policy{Last: 1}, retention.Policy{Last: 1}, retention.Policy{Last: 2, EverySteps: 4})
	s.latency, s.mayRot = s.rng.between(5*time.Millisecond, 50*time.Millisecond), s.rng.chance(0.2)
	s.stores, s.mirror = []*simStore{s.newStore("original")}, s.newStore("mirror")
	s.net.Intercept(simCarry)
	for range simPick(s.rng, 1, 2, 2, 3, 3, 4) {
		n := &simNode{sim: s}
		n.mount(memfs.New())
		s.nodes = append(s.nodes, n)
	}
	return s
}

const (
	// simEnough is how many seeds a run needs before it is held to its expected events.
	simEnough = 300
	// simSearch is how many seeds a run may take to come upon an expected event.
	simSearch = 4 * simEnough
)

// simulate runs a scenario for many seeds. Each of the expected events must occur in
// some seed, or the scenario has stopped testing what it claims to. The same seeds can
// take another course in each run, so a rare event may be absent by chance. The run
// then goes on to further seeds until it has occurred.
func simulate(t *testing.T, seeds int, expected []string, scenario func(*sim)) {
	first := *simFirst
	if *simSeed != 0 {
		first, seeds = *simSeed, 1
	}
	if seeds < simEnough {
		expected = nil
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the heap is tiny, and all garbage

	tally, start := simTally{}, time.Now()
	tally.simulateSeeds(t, first, seeds, scenario)
	for len(tally.lacks(expected)) > 0 && seeds < simSearch && !simHalted(t) {
		const more = simEnough / 3
		tally.simulateSeeds(t, first+seeds, more, scenario)
		seeds += more
	}
	if simHalted(t) {
		return
	}
	// These come before the long tally, where a log that is cut short still shows them.
	for _, event := range tally.lacks(expected) {
		t.Errorf("in %d seeds, this never happened: %s", seeds, event)
	}
	t.Logf("%d seeds from %d in %s:%s", seeds, first, time.Since(start).Round(time.Millisecond), tally)
}

func simHalted(t *testing.T) bool { return t.Failed() && !*simOn }

// simTally says how often each event has occurred.
type simTally map[string]int

// simulateSeeds runs seeds on all cores, and adds their events to the tally.
func (tally simTally) simulateSeeds(t *testing.T, first, seeds int, scenario func(*sim)) {
	var mu sync.Mutex
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for !simHalted(t) {
				n := int(taken.Add(1))
				if n > seeds {
					return
				}
				s := simulateSeed(t, first+n-1, scenario)
				mu.Lock()
				for event, n := range s.tally {
					tally[event] += n
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
}

// lacks returns those of the events that have not occurred.
func (tally simTally) lacks(events []string) []string {
	return slices.DeleteFunc(slices.Clone(events), func(event string) bool { return tally[event] > 0 })
}

func (tally simTally) String() string {
	var text strings.Builder
	for _, event := range slices.Sorted(maps.Keys(tally)) {
		fmt.Fprintf(&text, "\n%10d  %s", tally[event], event)
	}
	return text.String()
}

func simulateSeed(t *testing.T, seed int, scenario func(*sim)) (s *sim) {
	rerun := fmt.Sprintf("go test ./checkpoint -run '^%s$' -sim.seed %d", t.Name(), seed)
	defer func() {
		if p := recover(); p != nil { // synctest panics if a goroutine outlives the scenario
			s.failf("%v", p)
		}
		if len(s.failures) > 0 {
			t.Errorf("seed %d failed: %s\nrerun it with: %s", seed, strings.Join(s.failures[:min(len(s.failures), 3)], "\nand then: "), rerun)
		}
		if len(s.failures) > 0 && *simSeed == 0 {
			s.printTrace(t)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		s = newSim(t, seed)
		defer time.AfterFunc(time.Hour, func() {
			debug.SetTraceback("all")
			panic("a wait has no deadline; rerun it with: " + rerun)
		}).Stop()
		scenario(s)
		for _, check := range s.hindsight {
			check()
		}
		for _, disk := range s.disks {
			if n := disk.OpenFiles(); n > 0 {
				s.failf("%d files were left open", n)
			}
		}
	})
	return s
}

func (s *sim) spawn(wg *sync.WaitGroup, f func()) {
	wg.Go(func() {
		defer func() {
			if p := recover(); p != nil {
				s.failf("panic: %v\n%s", p, debug.Stack())
			}
		}()
		f()
	})
}

// simEvent is a line of the trace. Most are never printed, so none is formatted until it is.
type simEvent struct {
	at     time.Duration
	format string
	args   []any
}

func (e simEvent) String() string {
	return fmt.Sprintf("%9.4f %s", e.at.Seconds(), fmt.Sprintf(e.format, e.args...))
}

func (s *sim) tracef(format string, args ...any) {
	event := simEvent{time.Since(s.began), format, args}
	if *simSeed != 0 {
		s.t.Log(event)
		return
	}
	s.traceMu.Lock()
	defer s.traceMu.Unlock()
	s.trace = append(s.trace, event)
}

func (s *sim) printTrace(t *testing.T) {
	s.traceMu.Lock()
	defer s.traceMu.Unlock()
	for _, event := range s.trace {
		_, _ = fmt.Fprintln(t.Output(), event)
	}
}

func (s *sim) failf(format string, args ...any) {
	s.tracef("FAILURE: "+format, args...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

// checkLater runs a check when the seed has ended, and nothing else is running.
func (s *sim) checkLater(check func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hindsight = append(s.hindsight, check)
}

func (s *sim) count(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[event]++
}

type simRand struct{ *rand.Rand }

func newSimRand(a, b uint64) *simRand { return &simRand{rand.New(rand.NewPCG(simMix(a), simMix(b)))} }

func (r *simRand) fork() *simRand        { return newSimRand(r.Uint64(), r.Uint64()) }
func (r *simRand) chance(p float64) bool { return r.Float64() < p }

func (r *simRand) between(least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func simPick[T any](r *simRand, choices ...T) T { return choices[r.IntN(len(choices))] }

// simMix scatters the bits of x.
func simMix(x uint64) uint64 {
	for range 3 {
		x = (x ^ x>>31 + 1) * 0x9e3779b97f4a7c15
	}
	return x ^ x>>32
}

// simSleep reports whether d passed before ctx ended.
func simSleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
