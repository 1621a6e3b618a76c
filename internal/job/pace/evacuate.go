package pace

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// LeastTime is how long ranks are given to agree on a stop, however near its
// deadline is: a few polls.
func LeastTime(world int) time.Duration { return 4 * wait.PollBackoff(world).Max }

// watchStop carries out a stop. If the ranks have not decided what to upload in a
// third of the time, one of them is stuck, and this rank uploads all that it holds.
// At the deadline it stops waiting for the others.
func (p *Pacer) watchStop(ctx context.Context, decision <-chan format.ID) {
	deadline, err := p.awaitStop(ctx)
	if err != nil {
		return
	}
	ledger, left := p.drainer.Ledger, max(time.Until(deadline), LeastTime(p.group.World))
	alone, expire := time.After(left/3), time.After(left)
	for {
		select {
		case <-alone:
			ledger.GoAlone()
		case <-expire:
			ledger.Expire(fmt.Errorf("%w: the job was told to stop, and its ranks have not agreed how in the time given", fault.ErrTimeout))
		case id := <-decision:
			// A notice can be wrong, and a rush that has begun is worth finishing.
			ledger.Rush(id, deadline.Add(time.Minute))
			return
		case <-ctx.Done():
			return
		}
	}
}

// awaitStop returns the deadline once this rank knows of a stop.
func (p *Pacer) awaitStop(ctx context.Context) (time.Time, error) {
	for {
		changed := p.changed.Next()
		p.mu.Lock()
		deadline := p.deadline
		p.mu.Unlock()
		if !deadline.IsZero() {
			return deadline, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return time.Time{}, context.Cause(ctx)
		}
	}
}

// evacuate has the ranks decide on the newest save that can commit in time. It
// gives the training loop a quarter of that time to make its last save.
func (p *Pacer) evacuate(ctx context.Context, stop change, decision chan<- format.ID) {
	grace, cancel := context.WithTimeout(ctx, time.Until(stop.Deadline)/4)
	_ = p.drainer.Ledger.AwaitStep(grace, stop.After+1) // with or without it
	cancel()
	id, err := group.Agree(ctx, p.group, "evacuate", p.drainer.Estimates(), func(ranks [][]drain.Estimate) (format.ID, error) {
		return choose(ranks, time.Until(stop.Deadline)), nil
	})
	if err == nil {
		decision <- id
	}
}

// choose returns the newest save that every rank holds and can upload in the
// time left, after those that must be kept. It returns the zero id if
// things are best left as they stand.
func choose(ranks [][]drain.Estimate, left time.Duration) format.ID {
	left -= left / 5 // for the commit, and for error
	for _, candidate := range slices.Backward(ranks[0]) {
		rushed, inTurn := true, true
		for _, estimates := range ranks {
			i := slices.IndexFunc(estimates, func(e drain.Estimate) bool { return e.ID == candidate.ID })
			rushed = rushed && i >= 0 && estimates[i].Rushed <= max(left, 0)
			inTurn = inTurn && rushed && 0 <= estimates[i].InTurn && estimates[i].InTurn <= left/2
		}
		if inTurn {
			break
		}
		if rushed {
			return candidate.ID
		}
	}
	return format.ID{}
}
