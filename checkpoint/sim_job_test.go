package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/vfs/memfs"
)

const simMostRanks = 5

// simLaunch is one start of a job.
type simLaunch struct {
	*sim
	rng        *simRand
	number     int
	world      int
	ranks      []*simRank // and any twin
	cfg        checkpoint.Config
	steps      []simStep
	stepTime   time.Duration
	lockstep   bool // the ranks meet in a collective at each step
	generation atomic.Int64

	over    context.Context // ends when every rank has exited
	broken  context.Context // ends when one has failed
	breakUp context.CancelFunc

	mu       sync.Mutex
	agreed   map[string]string
	meetings map[int]*simMeeting
}

// simStep is what all ranks do at one step.
type simStep struct {
	opts    checkpoint.SaveOptions
	restore bool // first
}

type simMeeting struct {
	arrived int
	all     chan struct{}
}

// simRank is a trainer's process.
type simRank struct {
	*simClient
	rng    *simRand
	rank   int
	node   *simNode
	stopAt int // the step at which it is told to stop, if not 0

	disk      *memfs.FS
	wipes     int
	job       *checkpoint.Job
	state     *simState
	lastBound simID // its last save that was not local-only
}

func (s *sim) newLaunch() *simLaunch {
	return s.newLaunchOf(simPick(s.rng, 1, 1, 2, 2, 2, 3, 3, 4, simMostRanks))
}

func (s *sim) newLaunchOf(world int) *simLaunch {
	s.launches++
	rng := s.rng.fork()
	l := &simLaunch{
		sim: s, rng: rng, number: s.launches, world: world, lockstep: rng.chance(0.7),
		stepTime: simPick(rng, s.latency, 4*s.latency, 12*s.latency), agreed: map[string]string{}, meetings: map[int]*simMeeting{},
	}
	l.cfg = checkpoint.Config{
		World: world, LaunchID: fmt.Sprint(l.number), Keep: s.keep,
		SpoolSaves: 3 + rng.IntN(2), BlockWhenFull: rng.chance(0.3), CheckReplicas: rng.chance(0.2),
		Timeout: 60 * s.latency, DrainTimeout: 100 * s.latency, CommitTimeout: 60 * s.latency,
		Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOff, CPUs: 1, FullUploads: rng.chance(0.1)},
		Schedule: checkpoint.Schedule{EverySteps: simPick[int64](rng, 1, 1, 2)},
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
	for range 2 + rng.IntN(6) {
		step := simStep{opts: checkpoint.SaveOptions{Mode: simPick(rng, checkpoint.ModeSync, checkpoint.ModeSync, checkpoint.ModeCopy, checkpoint.ModeBorrow)}, restore: rng.chance(0.04)}
		if rng.chance(0.07) {
			step.opts.Pin = "saved"
		}
		l.steps = append(l.steps, step)
	}
	for rank := range world {
		l.addRank(rank)
	}
	if rng.chance(0.2) {
		simPick(rng, l.ranks...).stopAt = 1 + rng.IntN(len(l.steps))
	}
	return l
}

func (l *simLaunch) addRank(rank int) {
	c := l.newClient(l.rng, fmt.Sprintf("launch %d rank %d", l.number, rank))
	c.launch, c.policy = l, l.keep
	l.ranks = append(l.ranks, &simRank{simClient: c, rng: l.rng.fork(), rank: rank, node: simPick(l.rng, l.nodes...), state: newSimState(rank, l.world)})
}

func (l *simLaunch) start() {
	l.tracef("launch %d: %d steps of %s, lockstep %t, %+v", l.number, len(l.steps), l.stepTime, l.lockstep, l.cfg)
	var end context.CancelFunc
	l.over, end = context.WithCancel(context.Background())
	l.broken, l.breakUp = context.WithCancel(l.over)
	stoppable := false
	for _, r := range l.ranks {
		stoppable = stoppable || r.stopAt > 0
	}
	var ranks sync.WaitGroup
	for _, r := range l.ranks {
		l.spawn(&ranks, func() { r.run(stoppable) })
	}
	// A launcher is in no hurry to kill the ranks that outlive a failure.
	patience := l.rng.between(0, 40*l.latency)
	l.running.Go(func() {
		if <-l.broken.Done(); simSleep(l.over, patience) && !l.ranks[0].mustSucceed {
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
func (l *simLaunch) meet(n int) bool {
	l.mu.Lock()
	m := l.meetings[n]
	if m == nil {
		m = &simMeeting{all: make(chan struct{})}
		l.meetings[n] = m
	}
	if m.arrived++; m.arrived == l.world {
		close(m.all)
	}
	l.mu.Unlock()
	select {
	case <-m.all:
	case <-l.broken.Done():
	}
	return l.broken.Err() == nil
}

func (r *simRank) run(stoppable bool) {
	defer r.kill()
	l, cfg, stop := r.launch, r.launch.cfg, make(chan struct{})
	if cfg.Rank, cfg.Store, cfg.Logger = r.rank, r.connect(r.main), r.logger(); stoppable {
		cfg.Schedule.Stop, cfg.Schedule.Grace = stop, 40*r.latency
	}
	simSleep(r.life, r.rng.between(0, 8*r.latency))
	view, disk, wipes := r.node.attach(r.simClient)
	r.disk, r.wipes = disk, wipes
	cfg.SetSeams(view, simChunk, simBlock)

	_, since := r.main.now()
	job, err := checkpoint.Join(r.life, cfg)
	if !r.outcome("join", err) {
		if len(l.ranks) == l.world || r.rank != l.ranks[l.world].rank { // a twin may lose its seat
			l.breakUp()
		} else {
			time.AfterFunc(200*r.latency, l.breakUp)
		}
		return
	}
	r.job = job
	defer job.Crash()
	l.agree("which process has the seat", r.rank, fmt.Sprint(r.salt))
	if !r.train(since, stop) {
		l.breakUp()
	}
	if r.life.Err() == nil {
		defer context.AfterFunc(r.life, job.Crash)()
		if r.outcome("close", job.Close()) && r.lastBound != (simID{}) && !r.main.hasCommitted(r.lastBound) {
			r.failf("%s: Close succeeded, and %s never committed", r.name, r.lastBound)
		}
	}
}

// train reports whether it got to the end, or to an agreed stop.
func (r *simRank) train(since int, stop chan<- struct{}) bool {
	l := r.launch
	step, ok := r.restore(0, since)
	for i := 1; ok && i <= len(l.steps); i++ {
		if l.steps[i-1].restore {
			_, since := r.main.now()
			if !l.meet(-i) {
				return false
			}
			if step, ok = r.restore(i, since); !ok {
				return false
			}
		}
		if i == r.stopAt {
			close(stop)
		}
		if !simSleep(r.life, r.rng.between(l.stepTime/2, l.stepTime*3/2)) || l.lockstep && !l.meet(i) {
			return false
		}
		step++
		due, err := r.job.Due(r.life, step)
		if !r.outcome("due", err) {
			return false
		}
		l.agree("what is due at step", i, fmt.Sprint(due))
		if due.Save && !due.Stop && !due.LocalOnly && l.cfg.Schedule.Every > 0 {
			r.count("due: timed")
		}
		ok = !due.Save || r.save(i, step, due.LocalOnly)
		if due.Stop {
			r.count("due: stop")
			break
		}
	}
	return ok
}

func (r *simRank) restore(n, since int) (step int64, ok bool) {
	l := r.launch
	from, found, err := r.job.RestoreFunc(r.life, func(ctx context.Context, s *checkpoint.Snapshot) error {
		return r.load(ctx, s, r.rank, l.world)
	})
	if !r.outcome("restore", err) {
		return 0, false
	}
	l.agree("restore", n, fmt.Sprint(from.ID, found))
	switch {
	case !r.main.wasLatest(simID(from.ID), since) && r.rank == 0 || found != (from.ID != checkpoint.ID{}):
		r.failf("%s restored %s (found: %t), which was not the latest", r.name, from.ID, found)
	case !found:
		r.count("restore: fresh")
	case len(from.Skipped) > 0:
		r.count("restore: fell back")
	case from.World != l.world:
		r.count("restore: resharded")
	}
	return from.Step, true
}

// save reports whether the job can go on.
func (r *simRank) save(i int, step int64, localOnly bool) bool {
	l, version := r.launch, 1000*r.launch.number+i
	opts := l.steps[i-1].opts
	if opts.LocalOnly, opts.Metrics = localOnly, map[string]float64{"version": float64(version)}; localOnly {
		opts.Pin = ""
	}
	r.noteBegun(version, &simSave{launch: l, step: step, world: l.world, opts: opts})

	var id checkpoint.ID
	var err error
	for try := 0; try == 0 || err != nil && try < 3 && r.rng.chance(0.5); try++ {
		if try > 0 {
			r.count("save: retried")
		}
		id, err = r.job.SaveWith(r.life, step, r.state.set(version).all(), opts)
		if id != (checkpoint.ID{}) {
			l.agree("the id of save", i, id.String())
			if !localOnly {
				r.lastBound = simID(id)
			}
		}
		written := opts.Mode == checkpoint.ModeSync
		if opts.Mode == checkpoint.ModeBorrow || opts.Mode == checkpoint.ModeCopy && r.rng.chance(0.3) {
			err, written = errors.Join(err, r.job.WaitLocal(r.life)), true
		}
		if r.outcome("save", err); errors.Is(err, checkpoint.ErrFenced) || r.life.Err() != nil {
			return false
		}
		r.state.set(0) // the buffers are the trainer's again
		if written && err == nil {
			r.noteWritten(version, simID(id), r)
		}
	}
	r.checkBudget(id.Generation)
	if !r.mustSucceed && r.rng.chance(0.1) && r.outcome("wait", r.job.Wait(r.life, id)) && !r.main.hasCommitted(simID(id)) {
		r.failf("%s: Wait succeeded, and %s never committed", r.name, id)
	}
	return true
}

func (r *simRank) checkBudget(generation int64) {
	prefix, infix := fmt.Sprintf("/%d-", generation), fmt.Sprintf(".rank-%d.", r.rank)
	var own []string
	for _, path := range r.disk.Files() {
		if name := path[strings.LastIndexByte(path, '/'):]; strings.HasPrefix(name, prefix) && strings.Contains(name, infix) && !strings.HasSuffix(name, ".cache") {
			own = append(own, name[1:])
		}
	}
	if len(own) > r.launch.cfg.SpoolSaves {
		r.failf("%s has more than its %d saves in the spool: %s", r.name, r.launch.cfg.SpoolSaves, own)
	}
}
