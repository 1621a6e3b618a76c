package pace

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
)

// LeastTime is how long ranks are given to agree on a stop, however near its deadline is.
// It is enough for a few polls.
func LeastTime(world int) time.Duration { return 4 * wait.PollBackoff(world).Max }

// Reason is why a job stops. Package checkpoint exports and documents the values.
type Reason string

// The reasons.
const (
	AtLastStep Reason = "last step"
	Signalled  Reason = "signal"
	Asked      Reason = "request"
	Evicted    Reason = "eviction"
)

// Request asks all ranks to save and stop, and to have committed by a deadline. The zero
// value asks nothing.
type Request struct {
	Deadline time.Time `json:"deadline,omitzero"`
	Why      Reason    `json:"why,omitempty"`
}

// sooner returns the more urgent of two requests.
func (r Request) sooner(other Request) Request {
	if r.Deadline.IsZero() || !other.Deadline.IsZero() && other.Deadline.Before(r.Deadline) {
		return other
	}
	return r
}

// Stop passes a request on to all ranks.
func (p *Pacer) Stop(r Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.request = p.request.sooner(r)
	p.changed.Notify()
}

// Request returns the most urgent request to stop that this rank knows of.
func (p *Pacer) Request() Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.request
}

// WhyStopped returns the reason for the last answer, or "" if that was not to stop.
func (p *Pacer) WhyStopped() Reason {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.why
}

// AwaitStop returns the deadline of a stop, as soon as this rank or another is asked for one.
func (p *Pacer) AwaitStop(ctx context.Context) (time.Time, error) {
	for {
		changed := p.changed.Next()
		if deadline := p.Request().Deadline; !deadline.IsZero() {
			return deadline, nil
		}
		if err := wait.For(ctx, changed, wait.Forever); err != nil {
			return time.Time{}, err
		}
	}
}
