package protect

import (
	"cmp"
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
)

// task is a part of a protector's work that can fail while the rest goes on.
type task int

const (
	copying task = iota
	reporting
	listening
	tasks
)

// failure is how a task has been failing. The zero value says that it has not.
type failure struct {
	text  string
	since time.Time
}

// endTry records how a try at a task ended. After a failure, it waits before the next.
func (p *Protector) endTry(ctx context.Context, t task, err error, backoff *wait.Backoff) {
	if ctx.Err() != nil {
		return
	}
	p.mu.Lock()
	was := p.failures[t]
	p.failures[t] = failure{}
	if err != nil {
		p.failures[t] = failure{fault.ShortText(err), cmp.Or(was.since, time.Now())}
	}
	p.mu.Unlock()
	if err == nil && was == (failure{}) {
		return
	}
	p.changed.Notify()
	if err == nil {
		backoff.Reset()
		return
	}
	_ = wait.Sleep(ctx, backoff.Next()) // The caller's loop sees the end of ctx.
}

// trouble says why this rank cannot do its part, or is empty. One failure is no trouble: a
// ward may have just dropped a save, or have closed a moment before this rank does.
func (p *Protector) trouble() string {
	const tolerated = 3 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.failures {
		if f.text != "" && time.Since(f.since) >= tolerated {
			return f.text
		}
	}
	return ""
}
