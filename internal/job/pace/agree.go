package pace

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// rounds is what the name of each round starts with.
const rounds = "pace"

// change is a rank's vote in a round, and also the round's outcome. It applies to the
// steps after After.
type change struct {
	After   int64 `json:"after"`
	Cadence int64 `json:"cadence,omitempty"`
	Request       // set for a stop
}

// Run takes part in rounds until the ranks have agreed on a stop. It then returns the first
// step at which Due says so, and the deadline. It reports false if there will be no stop.
//
// It needs nothing of the training loop, which may be stuck in a collective of its own.
func (p *Pacer) Run(ctx context.Context) (lastStep int64, deadline time.Time, stopping bool) {
	var tidying sync.WaitGroup
	defer tidying.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for n := int64(1); p.rules.needAgreement(); n++ {
		agreed, err := p.runRound(ctx, fmt.Sprintf("%s-%d", rounds, n))
		if err != nil {
			break
		}
		if !agreed.Deadline.IsZero() {
			p.Stop(agreed.Request)
			return agreed.After + 1, agreed.Deadline, true
		}
		if p.group.Rank == 0 && n > 1 { // A rank that has voted in this round is done with all before it.
			tidying.Go(func() { _ = p.group.Forget(ctx, n, rounds) }) // The next round tries again.
		}
	}
	return 0, time.Time{}, false
}

func (p *Pacer) runRound(ctx context.Context, round string) (change, error) {
	request, err := p.awaitSummons(ctx, round+".call")
	if err != nil {
		return change{}, err
	}
	p.Stop(request)
	vote := p.promise(round)
	agreed, err := group.Agree(ctx, p.group, round, vote, merge)

	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed.Notify()
	if err != nil {
		p.err = err
		return change{}, err
	}
	p.round, p.changes = "", append(p.changes, agreed)
	p.position.Rounds++
	if agreed.Cadence > 0 {
		p.proposal = 0
	}
	return agreed, nil
}

// awaitSummons returns when this rank or another has opened a round. Any rank may, by posting its
// request to stop, which is zero if it only has a cadence to propose.
func (p *Pacer) awaitSummons(ctx context.Context, name string) (Request, error) {
	alone := p.group.World == 1
	for looks := 0; ; looks++ {
		changed := p.changed.Next()
		p.mu.Lock()
		own, wanted := p.request, !p.request.Deadline.IsZero() || p.proposal > 0
		delay := p.listenEvery()
		p.mu.Unlock()
		if wanted && alone {
			return own, nil
		}
		if wanted {
			if err := group.Post(ctx, p.group, name, own); err == nil {
				return own, nil
			}
		}
		switch {
		case wanted:
			delay = p.pollInterval()
		case looks == 0: // A rank may have been asked to stop after it had voted in the last round.
			delay = min(delay, 2*p.pollInterval())
		case looks == 1: // This spreads the ranks out, and they stay so.
			delay = rand.N(delay)
		}
		if err := wait.For(ctx, changed, delay); err != nil {
			return Request{}, err
		}
		if !alone {
			if posted, found, _ := group.Read[Request](ctx, p.group, name); found { // An outage only delays it.
				return posted, nil
			}
		}
	}
}

// listenEvery is how often a rank looks for a summons. All together make a hundred requests a
// second, unless that would use up a third of the time for a stop, or delay a new cadence.
func (p *Pacer) listenEvery() time.Duration {
	every := time.Duration(p.group.World) * 10 * time.Millisecond
	if p.rules.Notice > 0 {
		every = min(every, p.rules.Notice/3)
	}
	if p.rules.timed() {
		every = min(every, p.interval()/8)
	}
	return max(every, wait.PollBackoff(p.group.World).Max)
}

// promise returns this rank's vote, and holds Due to it.
func (p *Pacer) promise(round string) change {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.round, p.limit = round, p.last.step
	// A stop is urgent. Anything else leaves room to train on while the round runs.
	if p.request.Deadline.IsZero() && p.stepTime > 0 {
		room := min(p.listenEvery()+5*wait.PollBackoff(p.group.World).Max, p.interval()/4)
		p.limit += min(int64(room/p.stepTime), math.MaxInt64-max(p.limit, 0))
	}
	return change{After: p.limit, Cadence: p.proposal, Request: p.request}
}

// merge makes the outcome of the votes: rank 0's cadence, the highest limit and the
// earliest deadline.
func merge(votes []change) (change, error) {
	agreed := votes[0]
	for _, v := range votes[1:] {
		agreed.After = max(agreed.After, v.After)
		agreed.Request = agreed.sooner(v.Request)
	}
	return agreed, nil
}
