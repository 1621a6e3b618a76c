package pace

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/drain"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
	"github.com/cairnckpt/cairn/internal/wait"
)

// change is a rank's vote, and also the outcome: it applies to the steps after
// After.
type change struct {
	After    int64     `json:"after"`
	Cadence  int64     `json:"cadence,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"` // set for a stop
}

// call opens a round. Any rank may post it.
type call struct {
	Stop bool `json:"stop"`
}

// Run takes part in agreements until ctx ends or a stop has been seen through.
// It runs beside the training loop, which may be stuck in a collective.
func (p *Pacer) Run(ctx context.Context) {
	if !p.rules.needAgreement() {
		return
	}
	for n := 1; ; n++ {
		round := fmt.Sprintf("pace-%d", n)
		c, err := p.awaitCall(ctx, round+".call")
		if err != nil {
			return
		}
		agreed, err := group.Agree(ctx, p.group, round, p.promise(round, c), merge)
		p.mu.Lock()
		if p.err = err; err == nil {
			p.round, p.rounds, p.changes = "", n, append(p.changes, agreed)
			if agreed.Cadence > 0 {
				p.proposal = 0
			}
		}
		p.mu.Unlock()
		p.changed.Notify()
		if err != nil {
			return
		}
		if !agreed.Deadline.IsZero() {
			p.evacuate(ctx, agreed)
			return
		}
	}
}

// awaitCall returns when a round has been called, by this rank or another.
func (p *Pacer) awaitCall(ctx context.Context, name string) (call, error) {
	alone := p.group.World == 1
	for {
		changed := p.changed.Next()
		p.mu.Lock()
		own, wanted := call{Stop: !p.deadline.IsZero()}, !p.deadline.IsZero() || p.proposal > 0
		p.mu.Unlock()
		if wanted && (alone || group.Post(ctx, p.group, name, own) == nil) {
			return own, nil
		}
		if err := wait.For(ctx, changed, wait.Jitter(wait.Crowd(p.group.World).Max)); err != nil {
			return call{}, err
		}
		if !alone {
			if c, found, _ := group.Read[call](ctx, p.group, name); found { // an outage only delays it
				return c, nil
			}
		}
	}
}

// promise returns this rank's vote, and holds Due to it.
func (p *Pacer) promise(round string, c call) change {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.round, p.limit = round, p.last.step
	// A stop is urgent. Anything else leaves room to train on while the round runs.
	if !c.Stop && p.deadline.IsZero() && p.stepTime > 0 {
		room := min(6*wait.Crowd(p.group.World).Max, p.interval()/4)
		p.limit += min(int64(room/p.stepTime), math.MaxInt64-max(p.limit, 0))
	}
	return change{After: p.limit, Cadence: p.proposal, Deadline: p.deadline}
}

func merge(votes []change) (change, error) {
	agreed := votes[0]
	for _, v := range votes[1:] {
		agreed.After = max(agreed.After, v.After)
		if !v.Deadline.IsZero() && (agreed.Deadline.IsZero() || v.Deadline.Before(agreed.Deadline)) {
			agreed.Deadline = v.Deadline
		}
	}
	return agreed, nil
}

// evacuate steers every drainer to the newest save that can commit in time. It
// gives the training loop a quarter of that time to make its last save.
func (p *Pacer) evacuate(ctx context.Context, stop change) {
	grace, cancel := context.WithTimeout(ctx, time.Until(stop.Deadline)/4)
	_ = p.drainer.Ledger.AwaitStep(grace, stop.After+1) // with or without it
	cancel()
	id, err := group.Agree(ctx, p.group, "evacuate", p.drainer.Estimates(), func(ranks [][]drain.Estimate) (format.ID, error) {
		return choose(ranks, time.Until(stop.Deadline)), nil
	})
	if err == nil && id != (format.ID{}) {
		// A notice can be wrong, and a rush that has begun is worth finishing.
		p.drainer.Ledger.Rush(id, stop.Deadline.Add(time.Minute))
	}
}

// choose returns the newest save that every rank holds and can upload in the
// time left. It returns the zero id if things are best left as they stand.
func choose(ranks [][]drain.Estimate, left time.Duration) format.ID {
	left -= left / 5 // for the commit, and for error
	for _, candidate := range slices.Backward(ranks[0]) {
		alone, inTurn := true, true
		for _, estimates := range ranks {
			i := slices.IndexFunc(estimates, func(e drain.Estimate) bool { return e.ID == candidate.ID })
			alone = alone && i >= 0 && estimates[i].Alone <= max(left, 0)
			inTurn = inTurn && alone && 0 <= estimates[i].InTurn && estimates[i].InTurn <= left/2
		}
		if inTurn {
			break
		}
		if alone {
			return candidate.ID
		}
	}
	return format.ID{}
}
