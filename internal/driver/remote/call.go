package remote

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// smallRequest is the size up to which a transfer skips the limiters.
const smallRequest = 256 << 10

// Call is one request to the service, with all its attempts.
type Call struct {
	client     *Client
	verb, name string
	lane       *Limiter             // in which it waits its turn; nil for small requests
	limit      func() time.Duration // how long an attempt may stall
	work       time.Duration        // is added to that, and does not count against RetryFor

	failures int          // attempts that have failed since the last progress
	since    time.Time    // when that progress was
	unsigned bool         // the last attempt ended before it had a secret to sign with
	measures bool         // its waits count towards the client's latency
	stalls   atomic.Int32 // attempts that have stalled
}

// Call begins a request. Its errors start with the verb and the object's URL.
func (c *Client) Call(verb, name string) *Call {
	return (&Call{client: c, verb: verb, name: name}).Allow(c.StallTimeout)
}

// In makes c wait its turn in lane.
func (c *Call) In(lane *Limiter) *Call {
	c.lane = lane
	return c
}

// Through makes c wait its turn in lane, if size is large or unknown.
func (c *Call) Through(lane *Limiter, size int64) *Call {
	if size < 0 || size > smallRequest {
		return c.In(lane)
	}
	return c
}

// Allow sets how long an attempt may go without progress.
func (c *Call) Allow(stall time.Duration) *Call {
	c.limit = func() time.Duration { return stall }
	return c
}

// RetryEarly makes c ask again once it has waited much longer than replies usually
// take. The limit doubles with each stall, so that a slow service can still answer.
func (c *Call) RetryEarly() *Call {
	c.measures = true
	c.limit = func() time.Duration {
		return min(c.client.latency.patience()<<min(c.stalls.Load(), 16), c.client.StallTimeout)
	}
	return c
}

// MayBeSlow gives c much longer once it has stalled. It is for requests that the service may
// work on for a minute before it answers. The first attempt is given up as soon as any other,
// since a lost connection is the more likely cause.
func (c *Call) MayBeSlow() *Call {
	c.limit = func() time.Duration {
		if c.stalls.Load() == 0 {
			return c.client.StallTimeout
		}
		return c.client.LongStall()
	}
	return c
}

// Takes allows for a time that the service is expected to work on c in silence. A stall begins
// only after that.
func (c *Call) Takes(work time.Duration) *Call {
	c.work = work
	return c
}

// Repeated reports whether a call that failed made more than one attempt. If so, one of the
// earlier ones may have landed.
func (c *Call) Repeated() bool { return c.failures > 1 }

// Do repeats attempt until it succeeds, fails for good or runs out of time.
func (c *Call) Do(ctx context.Context, attempt func(context.Context) error) error {
	watched, err := c.start(ctx, attempt)
	if err == nil {
		c.finish(watched)
	}
	return err
}

// finish ends a successful attempt, given its context.
func (c *Call) finish(watched context.Context) {
	dog := watchdogOf(watched)
	dog.stop()
	if _, longest := dog.history(); c.measures {
		c.client.latency.observe(longest)
	}
}

// start is like Do, but leaves the successful attempt's context alive for its
// reply to be read. The caller then calls finish.
func (c *Call) start(ctx context.Context, attempt func(context.Context) error) (context.Context, error) {
	for ctx.Err() == nil {
		ticket, err := c.lane.acquire(ctx)
		if err != nil {
			break
		}
		watched, f := c.try(ctx, attempt)
		c.lane.release(ticket, f)
		if f == nil {
			return watched, nil
		}
		if err := c.backOff(ctx, f); err != nil {
			return nil, err
		}
	}
	return nil, c.Interrupted(ctx)
}

// try makes one attempt, and returns its context if it succeeds.
func (c *Call) try(ctx context.Context, attempt func(context.Context) error) (context.Context, *Failure) {
	asked := time.Now()
	signed, err := c.client.service.SignIn(ctx)
	c.unsigned = err != nil
	if err != nil {
		return nil, c.count(c.classify(ctx, err), asked)
	}
	watched := watch(signed, func() time.Duration { return c.work + c.limit() })
	if err := attempt(watched); err != nil {
		return nil, c.recordFailure(watched, err)
	}
	return watched, nil
}

func (c *Call) classify(ctx context.Context, err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	return c.client.service.Classify(ctx, err)
}

// recordFailure ends a failed attempt, given its context. It counts the failure, and
// returns it classified.
func (c *Call) recordFailure(watched context.Context, err error) *Failure {
	dog := watchdogOf(watched)
	stalled := errors.Is(context.Cause(watched), errStalled)
	dog.stop()
	if stalled {
		if c.measures { // If many reads stall, that is the latency, and patience must grow.
			c.client.latency.observe(c.limit())
		}
		c.stalls.Add(1)
	}
	fed, _ := dog.history()
	f := c.classify(watched, err)
	if stalled && f.Status == 0 {
		f = &Failure{Passing: true, stalled: true, Detail: fmt.Sprintf("no progress for %v", time.Since(fed).Round(time.Millisecond))}
		fed = fed.Add(c.work)
	}
	return c.count(f, fed)
}

// count notes that an attempt has failed, having last made progress at the given time.
func (c *Call) count(f *Failure, progressed time.Time) *Failure {
	c.failures++
	if c.failures == 1 {
		c.since = progressed
	}
	return c.Fail(f)
}

// Fail returns f as a failure of this call.
func (c *Call) Fail(f *Failure) *Failure {
	f.what = c.String()
	return f
}

// backOff waits until the next attempt is due, or says why there is none.
func (c *Call) backOff(ctx context.Context, f *Failure) error {
	const first, longest = 50 * time.Millisecond, 4 * time.Second
	if ctx.Err() != nil {
		return c.Interrupted(ctx)
	}
	if !f.Passing {
		return f
	}
	if f.Throttled {
		// While other requests succeed, the service is up, and RetryFor starts again.
		c.since = c.lane.servedSince(c.since)
	}
	spent := time.Since(c.since)
	left := c.client.RetryFor - spent
	if left <= 0 || f.RetryAfter > left {
		f.Detail += fmt.Sprintf(" (gave up after %v, at attempt %d)", spent.Round(time.Millisecond), c.failures)
		return f
	}
	if !f.stalled { // an attempt that stalled has already waited
		delay := min(first<<min(c.failures-1, 10), longest)
		timer := time.NewTimer(min(f.RetryAfter+delay/2+rand.N(delay/2), left))
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
			return fmt.Errorf("%w, after %s", c.Interrupted(ctx), f.Detail)
		}
	}
	c.client.retries.Add(1)
	return nil
}

// Interrupted returns the error of a call whose context has ended.
func (c *Call) Interrupted(ctx context.Context) error {
	if c.unsigned {
		return fmt.Errorf("%s: %w, with no token from %s", c, ctx.Err(), c.client.service.Source)
	}
	return fmt.Errorf("%s: %w", c, ctx.Err())
}

// String says what the call does, and to which object.
func (c *Call) String() string { return c.verb + " " + c.client.service.Where(c.name) }
