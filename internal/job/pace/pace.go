// Package pace gives every rank the same answer to "save now?" and "stop now?".
//
// An answer is arithmetic on the step, so it needs no store. The ranks have to agree
// only on a change to the arithmetic: a stop, or a new cadence (the number of steps
// between timed saves) when the time that a step takes has drifted.
//
// They agree in a round, which runs beside the training loop. Each rank promises not to
// answer for any step past some limit until it knows the outcome, and the change applies
// after the highest limit. No rank can then have answered for a step that it affects.
package pace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Rules say when to save. They are the same on every rank.
type Rules struct {
	EverySteps, LocalEverySteps int64
	Milestones, LastStep        int64 // Milestones is like EverySteps.
	Every, MTBF                 time.Duration
	// Notice is the least time that the job is expected to have for a stop. It is zero if no rank
	// will be asked for one.
	Notice time.Duration
}

func (r Rules) timed() bool { return r.Every > 0 || r.MTBF > 0 }

// EverSaves reports whether the rules ask for any save, short of a request to stop.
func (r Rules) EverSaves() bool {
	return r.timed() || max(r.EverySteps, r.LocalEverySteps, r.Milestones, r.LastStep) > 0
}

// Finished reports whether a step is the last, or after it.
func (r Rules) Finished(step int64) bool { return r.LastStep > 0 && step >= r.LastStep }

func (r Rules) needAgreement() bool { return r.Notice > 0 || r.timed() }

// Answer is what to do after a step.
type Answer struct{ Save, LocalOnly, Stop bool }

// Pacer answers for one rank. It is safe for concurrent use.
type Pacer struct {
	rules   Rules
	group   group.Group
	changed wait.Signal

	mu       sync.Mutex
	last     moment // the last step that was answered for
	saved    moment // the last step that was told to save to the store, or else the first
	stepTime time.Duration
	cost     time.Duration // how long a save stalls training, on average
	measured bool          // Cost is no longer a guess.
	cadence  int64         // 0 until the ranks have agreed on one
	stopped  bool          // The ranks have agreed on a stop, and Due has said so.
	added    bool          // The last answer was to save, but only for a milestone.
	why      Reason        // of the last answer, if that was to stop
	restored int64         // the step from which the job has gone on
	position Position

	request  Request // to stop, that this rank knows of
	proposal int64   // the cadence that rank 0 wants
	round    string  // the open round, in which this rank has promised to stay within limit
	limit    int64
	changes  []change   // those that are agreed, and not yet reached
	departed []Position // of the ranks that are known to have closed
	err      error      // why the open round failed
}

type moment struct {
	step int64
	time time.Time
}

// New returns a pacer. [Pacer.Run] must run beside its calls to Due.
func New(rules Rules, g group.Group) *Pacer {
	// Every rank has promised to wait for a round, so none may give one up.
	g.Patience = wait.Forever
	return &Pacer{rules: rules, group: g, last: moment{step: math.MinInt64}, cost: time.Second}
}

// TryDue answers for a step, unless this rank has promised not to until a round has ended.
func (p *Pacer) TryDue(step int64) (Answer, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.round != "" && step > p.limit && !slices.ContainsFunc(p.departed, p.position.trails) {
		return Answer{}, false
	}
	return p.answer(step), true
}

// Due is like TryDue, but waits for the round to end.
func (p *Pacer) Due(ctx context.Context, step int64) (Answer, error) {
	departures := group.Board[Position]{Group: p.group}
	departures.SetDir(group.DeparturesDir)
	// A rank 0 that closes fails the open round first, and posts its departure a moment later.
	for sparePolls := 2; ; {
		changed := p.changed.Next()
		answer, ok := p.TryDue(step)
		if ok {
			return answer, nil
		}
		p.mu.Lock()
		round, roundErr := p.round, p.err
		p.mu.Unlock()
		closing := errors.Is(roundErr, fault.ErrClosed) && sparePolls > 0
		if closing {
			sparePolls--
		}
		if roundErr == nil || closing {
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return Answer{}, fmt.Errorf("agreeing when to save or stop, waiting for %s: %w", p.group.Absent(ctx, round), context.Cause(ctx))
			case <-time.After(p.pollInterval()):
			}
		}
		// The round may be slow, or have failed, because a rank has closed.
		departed := p.readDepartures(ctx, &departures)
		if roundErr != nil && !departed && !closing {
			return Answer{}, fmt.Errorf("agreeing when to save or stop: %w", roundErr)
		}
	}
}

// readDepartures reports whether it has learned of a position that this rank did not know.
func (p *Pacer) readDepartures(ctx context.Context, board *group.Board[Position]) (learned bool) {
	_ = board.Refresh(ctx) // An outage only delays the news.
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, position := range board.Notes {
		if !slices.Contains(p.departed, position) {
			p.departed, learned = append(p.departed, position), true
		}
	}
	return learned
}

func (p *Pacer) pollInterval() time.Duration { return wait.Jitter(wait.PollBackoff(p.group.World).Max) }

// Position is how far a rank has come. A rank that closes tells the others its position.
type Position struct {
	Rounds  int   `json:"rounds"`  // how many rounds it has seen end
	Answers int64 `json:"answers"` // how many answers it has given
}

// trails reports whether a rank that has closed gave the next answer already, knowing no
// more than this rank does. The open round can then never end, and the answer does not need it.
func (p Position) trails(departed Position) bool {
	return p.Rounds >= departed.Rounds && p.Answers < departed.Answers
}

// Position returns what this rank tells the others as it closes. It is zero if they have no use
// for it: the rules need no rounds, or this rank was told to stop, and they must be told the same.
func (p *Pacer) Position() Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped || !p.rules.needAgreement() {
		return Position{}
	}
	return p.position
}

func (p *Pacer) answer(step int64) Answer {
	now := moment{step, time.Now()}
	p.position.Answers++
	if p.last.time.IsZero() || step < p.last.step { // The job has just started or restored.
		p.saved = now
	} else if step > p.saved.step {
		p.stepTime = now.time.Sub(p.saved.time) / time.Duration(step-p.saved.step)
	}
	p.last = now
	if p.stopped {
		return Answer{Stop: true}
	}
	p.why, p.added = "", false
	reached := func(c change) bool { return c.After < step }
	for _, c := range p.changes {
		if reached(c) {
			p.stopped = p.stopped || !c.Deadline.IsZero()
			p.why = cmp.Or(c.Why, p.why)
			p.cadence = cmp.Or(c.Cadence, p.cadence)
		}
	}
	p.changes = slices.DeleteFunc(p.changes, reached)
	if p.rules.Finished(step) {
		p.why = AtLastStep
		return Answer{Stop: true, Save: !p.rules.Finished(p.restored)}
	}

	multiple := func(n int64) bool { return n > 0 && step%n == 0 }
	scheduled := p.stopped || multiple(p.rules.EverySteps) || p.timeToSave(now)
	a := Answer{Stop: p.stopped, Save: scheduled || multiple(p.rules.Milestones)}
	p.added = a.Save && !scheduled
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
		return // Too few steps have been timed.
	}
	want := max(int64(p.interval()/p.stepTime), 1)
	if off := max(want-p.cadence, p.cadence-want); p.cadence == 0 || off > 1 && 5*off > p.cadence {
		p.proposal = want
		p.changed.Notify()
	}
}

// Added reports whether a step is a milestone that the last answer has asked for, and that the
// schedule itself would not have.
func (p *Pacer) Added(step int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.added && step == p.last.step
}

// Restored tells the pacer from which step the job goes on.
func (p *Pacer) Restored(step int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restored = step
}

// Trained returns the last step that was answered for, if that is past the one that was restored.
func (p *Pacer) Trained() (step int64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last.step, p.last.step > p.restored
}

// Saved tells the pacer how long a save stalled training.
func (p *Pacer) Saved(stall time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.measured {
		p.cost = stall
	}
	p.cost = (3*p.cost + stall) / 4
	p.measured = p.measured || stall > 0
}
