package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
)

const simMostRanks = 5

// simLaunch is one start of a job.
type simLaunch struct {
	*sim
	rng        *simRand
	number     int
	store      *simStore
	world      int
	ranks      []*simRank                // and any twin
	moved      atomic.Pointer[time.Time] // when one of them last read or stored a shard
	cfg        checkpoint.Config
	grace      time.Duration
	values     simValues
	steps      []simStep
	stepTime   time.Duration
	lockstep   bool      // the ranks meet in a collective at each step
	flaky      bool      // any request may go wrong
	healthy    time.Time // when the faults that pass have passed
	healing    bool      // its only fault is one failed save
	partition  simSpell  // in which one node cannot reach the others
	dieAfter   int       // the step after which the first rank to get there kills them all, if not 0
	cutOff     *simNode
	generation atomic.Int64
	began      time.Time // when it took its generation; the store's lock guards it

	over    context.Context // ends when every rank has exited
	broken  context.Context // ends when one has failed
	breakUp context.CancelFunc
	leaving atomic.Bool // a rank has ended its training loop

	mu       sync.Mutex
	agreed   map[string]string
	meetings map[string]*simMeeting
	repeated map[int64]bool // the steps of which a rank saved again, with an error
	stopped  time.Time      // when a rank was told to
}

// simStep is what all ranks do at one step.
type simStep struct {
	opts    checkpoint.SaveOptions
	restore bool       // first
	twice   simVariant // of a second save that they make in any case
	retry   simVariant // of one that they make if any failed; without it, that rank may repeat alone
	mishap  simMishap  // of the victim's first save
	victim  int
}

type simMishap int

const (
	simCancelled simMishap = iota + 1
	simDeviceFails
)

type simMeeting struct {
	arrived int
	anyYes  bool
	all     chan struct{}
}

func (s *sim) newLaunch(store *simStore) *simLaunch {
	return s.newLaunchOf(store, simPick(s.rng, 1, 1, 2, 2, 2, 3, 3, 4, simMostRanks))
}

func (s *sim) newLaunchOf(store *simStore, world int) *simLaunch {
	s.launches++
	rng := s.rng.fork()
	l := &simLaunch{
		sim: s, rng: rng, number: s.launches, store: store, world: world, lockstep: rng.chance(0.7),
		values:   simValues{binary: rng.chance(0.3), stream: rng.chance(0.2), device: rng.chance(0.3)},
		stepTime: simPick(rng, s.latency, 4*s.latency, 12*s.latency), grace: 40 * s.latency,
		agreed: map[string]string{}, meetings: map[string]*simMeeting{}, repeated: map[int64]bool{},
	}
	l.cfg = checkpoint.Config{
		World: world, LaunchID: fmt.Sprint(l.number), Keep: s.keep,
		SpoolSaves: 3 + rng.IntN(2), BlockWhenFull: rng.chance(0.3), CheckReplicas: rng.chance(0.2),
		Timeout: 60 * s.latency, DrainTimeout: 100 * s.latency, CommitTimeout: 60 * s.latency,
		Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOff, CPUs: 1, FullUploads: rng.chance(0.1)},
		Schedule: checkpoint.Schedule{EverySteps: simPick[int64](rng, 1, 1, 2)},
	}
	if rng.chance(0.03) { // only timeouts beyond the slack show a call that ignores an earlier deadline
		l.cfg.Timeout, l.cfg.DrainTimeout, l.cfg.CommitTimeout = 2*simSlack, 2*simSlack, 2*simSlack
	}
	if rng.chance(0.03) {
		l.cfg.Transfer.Compression = simPick(rng, checkpoint.CompressOn, checkpoint.CompressAuto)
	}
	if rng.chance(0.15) {
		l.cfg.Schedule = checkpoint.Schedule{Every: 2 * l.stepTime}
	}
	if rng.chance(0.7) {
		l.cfg.Spool, l.cfg.Schedule.LocalEverySteps = simSpool, rng.Int64N(2)
	}
	l.chooseRecovery()
	for range 2 + rng.IntN(6) {
		l.steps = append(l.steps, l.newStep())
	}
	for rank := range world {
		l.addRank(rank)
	}
	if rng.chance(0.2) {
		simPick(rng, l.ranks...).stopAt = 1 + rng.IntN(len(l.steps))
	}
	return l
}

func (l *simLaunch) newStep() simStep {
	rng := l.rng
	step := simStep{restore: rng.chance(0.04)}
	step.opts.Mode = simPick(rng, checkpoint.ModeSync, checkpoint.ModeSync, checkpoint.ModeCopy, checkpoint.ModeBorrow)
	if rng.chance(0.07) {
		step.opts.Pin = "saved"
	}
	if rng.chance(0.08) {
		step.twice = simPick(rng, simNewState, simNewObjects)
	}
	if l.lockstep && rng.chance(0.3) {
		step.retry = simPick(rng, simSameState, simNewState, simNewObjects, simWithPin)
	}
	return step
}

// stopWithBacklog makes a launch save faster than it uploads, pin much of that,
// and stop with too little time to upload all in turn.
func (l *simLaunch) stopWithBacklog() {
	const upload = time.Second
	l.cfg.Spool, l.cfg.SpoolSaves, l.cfg.Schedule = simSpool, 6, checkpoint.Schedule{EverySteps: 1}
	l.cfg.Timeout, l.cfg.DrainTimeout, l.cfg.CommitTimeout = 6*upload, 10*upload, 6*upload
	l.stepTime, l.grace, l.steps = upload/3, 5*upload, make([]simStep, 8)
	for i := range l.steps {
		l.steps[i].opts.Pin = simPick(l.rng, "", "", "saved")
	}
	for _, r := range l.ranks {
		r.uploadTime, r.stopAt = upload, 0
	}
	simPick(l.rng, l.ranks...).stopAt = 4 + l.rng.IntN(3)
}

func (l *simLaunch) addRank(rank int) {
	c := l.newClient(l.rng, fmt.Sprintf("launch %d rank %d", l.number, rank), l.store)
	c.launch, c.policy = l, l.keep
	l.ranks = append(l.ranks, &simRank{
		simClient: c, rng: l.rng.fork(), rank: rank, node: simPick(l.rng, l.nodes...), state: newSimState(l.values, rank, l.world),
		calls: map[int64]int{}, failed: map[int64]bool{},
	})
}

func (l *simLaunch) start() {
	l.tracef("launch %d on the %s: steps %+v of %s, lockstep %t, %+v, %+v", l.number, l.store.location, l.steps, l.stepTime, l.lockstep, l.values, l.cfg)
	var end context.CancelFunc
	l.over, end = context.WithCancel(context.Background())
	l.broken, l.breakUp = context.WithCancel(l.over)
	stoppable := slices.ContainsFunc(l.ranks, func(r *simRank) bool { return r.stopAt > 0 })
	var ranks sync.WaitGroup
	for _, r := range l.ranks {
		l.spawn(&ranks, func() { r.run(stoppable) })
	}
	// A launcher is in no hurry to kill the ranks that outlive a failure.
	patience := l.rng.between(0, 40*l.latency)
	l.running.Go(func() {
		<-l.broken.Done()
		if simSleep(l.over, patience) && !l.ranks[0].mustSucceed {
			for _, r := range l.ranks {
				r.kill()
			}
		}
	})
	l.running.Go(func() {
		ranks.Wait()
		end()
	})
}

// agree fails the simulation unless every rank gives one value for a question.
func (l *simLaunch) agree(question string, n int, value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := fmt.Sprint(question, " ", n)
	if first, ok := l.agreed[key]; ok && first != value {
		l.failf("launch %d disagrees on %s: %s and %s", l.number, key, first, value)
	}
	l.agreed[key] = value
}

// meet is a collective. It reports false if a rank will never come.
func (l *simLaunch) meet(topic string, n int) bool {
	_, ok := l.vote(topic, n, false)
	return ok
}

// vote is meet that also tells every rank whether any said yes.
func (l *simLaunch) vote(topic string, n int, yes bool) (anyYes, ok bool) {
	key := fmt.Sprint(topic, " ", n)
	l.mu.Lock()
	m := l.meetings[key]
	if m == nil {
		m = &simMeeting{all: make(chan struct{})}
		l.meetings[key] = m
	}
	m.arrived, m.anyYes = m.arrived+1, m.anyYes || yes
	if m.arrived == l.world {
		close(m.all)
	}
	l.mu.Unlock()
	select {
	case <-m.all:
		return m.anyYes, l.broken.Err() == nil
	case <-l.broken.Done():
		return false, false
	}
}

func (l *simLaunch) isFenced() bool {
	cat, _ := l.store.now()
	return l.generation.Load() < cat.Generation
}

func (l *simLaunch) graceHasBegun() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.stopped.IsZero()
}

func (l *simLaunch) graceHasPassed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.stopped.IsZero() && time.Since(l.stopped) >= l.grace
}

func (l *simLaunch) hasRepeats() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.repeated) > 0
}

// isOn reports whether a launch is sure to see a node's spool. Of two processes
// that want one rank, either may get it.
func (l *simLaunch) isOn(node *simNode) bool {
	for rank := range l.world {
		if !slices.ContainsFunc(l.ranks, func(r *simRank) bool { return r.rank == rank && r.node != node }) {
			return l.cfg.Spool != ""
		}
	}
	return false
}
