// Package pace gives every rank the same answer to "save now?" and "stop now?".
//
// Answers are arithmetic on the step, so they need no store. Only a change to
// the arithmetic needs agreement: a stop, or a new cadence when the time that a
// step takes has drifted. For that, each rank names a step that it will not
// pass without the outcome, and the change applies after the highest.
package pace

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Rules are the triggers. They are the same on every rank.
type Rules struct {
	EverySteps, LocalEverySteps int64
	Every, MTBF                 time.Duration
	Stoppable                   bool
}

func (r Rules) timed() bool { return r.Every > 0 || r.MTBF > 0 }

func (r Rules) needAgreement() bool { return r.Stoppable || r.timed() }

// Answer is what to do after a step.
type Answer struct{ Save, LocalOnly, Stop bool }

// Pacer answers for one rank.
type Pacer struct {
	rules   Rules
	group   group.Group
	drainer *drain.Drainer
	changed wait.Signal

	mu       sync.Mutex
	last     moment // the last step answered
	saved    moment // the last that was told to save to the store, or else the first
	stepTime time.Duration
	cost     time.Duration // of a save
	cadence  int64         // steps between timed saves; 0 until it is agreed
	stopped  bool
	answers  int64 // given so far

	deadline time.Time // of a stop that this rank was asked for
	proposal int64     // the cadence that rank 0 wants
	round    string    // the open round, in which this rank promised to stay within limit
	limit    int64
	changes  []change // agreed, and not yet reached
	rounds   int      // that have ended
	farewell farewell // of the first rank to leave
	err      error
}

type moment struct {
	step int64
	time time.Time
}

// New returns a pacer. Run it, unless its rules only count steps.
func New(rules Rules, d *drain.Drainer) *Pacer {
	// Every rank has promised to wait for a round, so none may give one up.
	g := d.Group
	g.Patience = wait.Forever
	return &Pacer{rules: rules, group: g, drainer: d, last: moment{step: math.MinInt64}, cost: time.Second}
}

// TryDue answers for a step, unless an agreement is still open and this rank has
// promised not to pass the step before.
func (p *Pacer) TryDue(step int64) (Answer, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.round != "" && step > p.limit && !p.farewell.covers(p.rounds, p.answers) {
		return Answer{}, false
	}
	return p.answer(step), true
}

// Due is TryDue that waits for the agreement.
func (p *Pacer) Due(ctx context.Context, step int64, patience time.Duration) (Answer, error) {
	ctx, cancel := wait.Limit(ctx, patience)
	defer cancel()
	for {
		changed := p.changed.Next()
		if answer, ok := p.TryDue(step); ok {
			return answer, nil
		}
		p.mu.Lock()
		round, err := p.round, p.err
		p.mu.Unlock()
		if err == nil {
			if err := wait.For(ctx, changed, wait.Jitter(wait.PollBackoff(p.group.World).Max)); err != nil {
				return Answer{}, fmt.Errorf("agreeing when to save or stop, waiting for %s: %w", p.group.Absent(ctx, round), err)
			}
		}
		select {
		case <-changed:
			continue
		default:
		}
		if !p.hearFarewell(ctx) && err != nil {
			return Answer{}, fmt.Errorf("agreeing when to save or stop: %w", err)
		}
	}
}

func (p *Pacer) answer(step int64) Answer {
	now := moment{step, time.Now()}
	p.answers++
	if p.last.time.IsZero() || step < p.last.step { // the start, or a restore
		p.saved = now
	} else if step > p.saved.step {
		p.stepTime = now.time.Sub(p.saved.time) / time.Duration(step-p.saved.step)
	}
	p.last = now
	if p.stopped {
		return Answer{Stop: true}
	}
	p.changes = slices.DeleteFunc(p.changes, func(c change) bool {
		if c.After >= step {
			return false
		}
		p.stopped = p.stopped || !c.Deadline.IsZero()
		if c.Cadence > 0 {
			p.cadence = c.Cadence
		}
		return true
	})

	multiple := func(n int64) bool { return n > 0 && step%n == 0 }
	a := Answer{Stop: p.stopped, Save: p.stopped || multiple(p.rules.EverySteps) || p.timeToSave(now)}
	p.propose(now, a.Save)
	if a.Save {
		p.saved = now
	} else if multiple(p.rules.LocalEverySteps) {
		a.Save, a.LocalOnly = true, true
	}
	return a
}

func (p *Pacer) timeToSave(now moment) bool {
	if p.group.World == 1 {
		return p.rules.timed() && now.time.Sub(p.saved.time) >= p.interval()
	}
	return p.cadence > 0 && now.step-p.saved.step >= p.cadence
}

// interval is the time to leave between saves. With a mean time between
// failures it is Young's optimum, which balances saving against redoing.
func (p *Pacer) interval() time.Duration {
	if p.rules.MTBF <= 0 {
		return p.rules.Every
	}
	optimum := time.Duration(math.Sqrt(2 * float64(p.cost) * float64(p.rules.MTBF)))
	if p.rules.Every > 0 {
		return min(optimum, p.rules.Every)
	}
	return optimum
}

// propose has rank 0 ask for a new cadence when the agreed one is off by a fifth.
func (p *Pacer) propose(now moment, saving bool) {
	if p.group.Rank != 0 || p.group.World == 1 || !p.rules.timed() || p.stepTime <= 0 || p.proposal > 0 || len(p.changes) > 0 {
		return
	}
	if !saving && now.time.Sub(p.saved.time) < p.interval()/2 {
		return // too little to go by
	}
	want := max(int64(p.interval()/p.stepTime), 1)
	if off := max(want-p.cadence, p.cadence-want); p.cadence == 0 || off > 1 && 5*off > p.cadence {
		p.proposal = want
		p.changed.Notify()
	}
}

// Saved tells the pacer how long a save stalled training.
func (p *Pacer) Saved(stall time.Duration, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first {
		p.cost = stall
	}
	p.cost = (3*p.cost + stall) / 4
}

// Stop asks all ranks to save and stop, and to have committed by the deadline.
func (p *Pacer) Stop(deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deadline.IsZero() || deadline.Before(p.deadline) {
		p.deadline = deadline
	}
	p.changed.Notify()
}
