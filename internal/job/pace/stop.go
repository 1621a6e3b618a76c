package pace

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
)

// LeastTime is how long ranks are given to agree on a stop, however near its deadline is.
// It is enough for a few polls.
func LeastTime(world int) time.Duration { return 4 * wait.PollBackoff(world).Max }

// Stop asks all ranks to save and stop, and to have committed by the deadline.
func (p *Pacer) Stop(deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deadline.IsZero() || deadline.Before(p.deadline) {
		p.deadline = deadline
	}
	p.changed.Notify()
}

// AwaitStop returns the deadline of a stop, as soon as this rank or another is asked for one.
func (p *Pacer) AwaitStop(ctx context.Context) (time.Time, error) {
	for {
		changed := p.changed.Next()
		p.mu.Lock()
		deadline := p.deadline
		p.mu.Unlock()
		if !deadline.IsZero() {
			return deadline, nil
		}
		if err := wait.For(ctx, changed, wait.Forever); err != nil {
			return time.Time{}, err
		}
	}
}
