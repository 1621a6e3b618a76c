// Package wait has the ways in which Cairn waits: sleeps, backoff, polling and
// a broadcast signal.
package wait

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error { return For(ctx, nil, d) }

// For waits until event is ready, d has passed, or ctx ends. Only the last is
// an error.
func For(ctx context.Context, event <-chan struct{}, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-event:
	case <-timer.C:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Backoff yields growing, jittered delays.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next delay.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(b.last+b.last/2, b.Min), b.Max)
	return Jitter(b.last)
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }

// Jitter returns a random duration between 1 and 1.5 times d, so that ranks which
// start together do not keep asking together.
func Jitter(d time.Duration) time.Duration { return d + rand.N(d/2+1) }

// PollBackoff returns the backoff with which each of so many ranks may poll one
// object, and together stay under a thousand requests a second.
func PollBackoff(ranks int) Backoff {
	least := time.Duration(ranks) * time.Millisecond
	return Backoff{Min: max(least, 2*time.Millisecond), Max: max(least, 500*time.Millisecond)}
}

// Stagger delays a rank of a large world by its turn, so that the ranks do not
// all ask for one object at the same moment.
func Stagger(ctx context.Context, rank, world int) error {
	if world <= SmallWorld {
		return context.Cause(ctx)
	}
	return Sleep(ctx, time.Duration(rank)*time.Millisecond)
}

// SmallWorld is how many ranks may all make a request at once.
const SmallWorld = 64

// How long to go on trying after a [fault.Blocked] error. A credential that is
// being renewed, say, blocks requests for a moment and then mends itself.
const (
	Briefly   = 3 * time.Second // when failing costs only a call
	Patiently = time.Minute     // when a save is waiting
	Forever   = time.Duration(math.MaxInt64)
)

// Until calls try until it reports true. It outlasts passing errors, and blocking
// ones until they have lasted for patience. When ctx ends, the error is its cause
// and the last try's failure.
func Until(ctx context.Context, backoff Backoff, patience time.Duration, try func() (bool, error)) error {
	var last error
	var blockedSince time.Time
	for {
		done, err := try()
		class := fault.Classify(err)
		if class != fault.Blocked {
			blockedSince = time.Time{}
		} else if blockedSince.IsZero() {
			blockedSince = time.Now()
		}
		if err == nil && done || class > fault.Blocked || class == fault.Blocked && time.Since(blockedSince) >= patience {
			return err
		}
		if ctx.Err() == nil {
			last = err
		}
		if err := Sleep(ctx, backoff.Next()); err != nil {
			return errors.Join(err, last)
		}
	}
}

// Retry is Until for a call that is done when it succeeds.
func Retry(ctx context.Context, patience time.Duration, try func() error) error {
	return Until(ctx, Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second}, patience, func() (bool, error) { return true, try() })
}

// Limit returns a context whose cause, after d, is [fault.ErrTimeout].
func Limit(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d, timeout(d))
}

// Detach returns a context that outlives ctx by a few seconds. It is for one last
// request, which reports or explains the failure of the work that ctx covered.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}

type timeout time.Duration

func (t timeout) Error() string { return "timed out after " + time.Duration(t).String() }
func (timeout) Unwrap() error   { return fault.ErrTimeout }

// Signal wakes everybody who waits on it. The zero value is ready.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Take it before looking at
// the state that Notify announces.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes the waiters.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}
