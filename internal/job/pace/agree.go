package pace

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/group"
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
	Deadline time.Time `json:"deadline,omitzero"` // set for a stop
}

// Run takes part in agreements until ctx ends or a stop has been seen through.
// It runs beside the training loop, which may be stuck in a collective.
func (p *Pacer) Run(ctx context.Context) {
	if !p.rules.needAgreement() {
		return
	}
	decision := make(chan format.ID, 1)
	var watchdog sync.WaitGroup
	watchdog.Go(func() { p.watchStop(ctx, decision) })
	defer watchdog.Wait()
	for n := 1; ; n++ {
		round := fmt.Sprintf("pace-%d", n)
		c, err := p.awaitCall(ctx, round+".call")
		if err != nil {
			return
		}
		if !c.Deadline.IsZero() {
			p.Stop(c.Deadline)
		}
		agreed, err := group.Agree(ctx, p.group, round, p.promise(round), merge)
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
			p.Stop(agreed.Deadline)
			p.evacuate(ctx, agreed, decision)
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
		own, wanted := call{p.deadline}, !p.deadline.IsZero() || p.proposal > 0
		p.mu.Unlock()
		if wanted && (alone || group.Post(ctx, p.group, name, own) == nil) {
			return own, nil
		}
		if err := wait.For(ctx, changed, wait.Jitter(wait.PollBackoff(p.group.World).Max)); err != nil {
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
func (p *Pacer) promise(round string) change {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.round, p.limit = round, p.last.step
	// A stop is urgent. Anything else leaves room to train on while the round runs.
	if p.deadline.IsZero() && p.stepTime > 0 {
		room := min(6*wait.PollBackoff(p.group.World).Max, p.interval()/4)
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
