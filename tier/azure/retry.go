package azure

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// smallRequest is the size up to which a transfer skips the limiters.
const smallRequest = 256 << 10

// call is one request to the service, with all its attempts.
type call struct {
	store      *store
	verb, name string
	lane       *limiter             // in which it waits its turn; nil for small requests
	limit      func() time.Duration // how long an attempt may stall; StallTimeout if nil

	failures int          // attempts that have failed since the last progress
	since    time.Time    // when that progress was
	unsigned bool         // the last attempt ended before it had a token or a SAS
	measures bool         // its waits count towards the store's latency
	stalls   atomic.Int32 // attempts that have stalled
}

func (s *store) call(verb, name string) *call { return &call{store: s, verb: verb, name: name} }

// through makes c wait its turn in lane, if size is large or unknown.
func (c *call) through(lane *limiter, size int64) *call {
	if size < 0 || size > smallRequest {
		c.lane = lane
	}
	return c
}

// retryEarly makes c ask again once it has waited much longer than replies usually
// take. The limit doubles with each stall, so that a slow service can still answer.
func (c *call) retryEarly() *call {
	c.measures = true
	c.limit = func() time.Duration {
		return min(c.store.latency.patience()<<min(c.stalls.Load(), 16), c.store.opts.StallTimeout)
	}
	return c
}

// mayBeSlow gives c much longer once it has stalled. It is for requests that the service may
// work on for a minute before it answers. The first attempt is given up as soon as any other,
// since a lost connection is the more likely cause.
func (c *call) mayBeSlow() *call {
	c.limit = func() time.Duration {
		if c.stalls.Load() == 0 {
			return c.store.opts.StallTimeout
		}
		return c.store.longStall()
	}
	return c
}

// longStall is how long a request may go without progress while the service works on it.
func (s *store) longStall() time.Duration { return 6 * s.opts.StallTimeout }

// do repeats attempt until it succeeds, fails for good or runs out of time.
func (c *call) do(ctx context.Context, attempt func(context.Context) error) error {
	_, dog, err := c.start(ctx, attempt)
	if err == nil {
		c.finish(dog)
	}
	return err
}

// finish ends a successful attempt.
func (c *call) finish(dog *watchdog) {
	dog.stop()
	if _, longest := dog.history(); c.measures {
		c.store.latency.observe(longest)
	}
}

// start is like do, but leaves the successful attempt's context alive for its
// reply to be read. The caller then calls finish.
func (c *call) start(ctx context.Context, attempt func(context.Context) error) (context.Context, *watchdog, error) {
	if c.limit == nil {
		c.limit = func() time.Duration { return c.store.opts.StallTimeout }
	}
	once := policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1})
	for ctx.Err() == nil {
		ticket, err := c.lane.acquire(ctx)
		if err != nil {
			break
		}
		watched, f := c.try(once, attempt)
		c.lane.release(ticket, f)
		if f == nil {
			return watched, watchdogOf(watched), nil
		}
		if err := c.backOff(ctx, f); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, c.interrupted(ctx)
}

// try makes one attempt, and returns its context if it succeeds.
func (c *call) try(ctx context.Context, attempt func(context.Context) error) (context.Context, *failure) {
	asked := time.Now()
	secret, err := c.store.signer.get(ctx)
	c.unsigned = err != nil
	if err != nil {
		return nil, c.count(c.store.classify(err), asked)
	}
	watched, _ := watch(context.WithValue(ctx, secretKey{}, secret), c.limit)
	err = attempt(watched)
	if err == nil {
		return watched, nil
	}
	f := c.recordFailure(watched, err)
	if f.unauthenticated() {
		f.passing = c.store.signer.discard(secret)
	}
	return nil, f
}

// recordFailure ends a failed attempt, given its context. It counts the failure, and
// returns it classified.
func (c *call) recordFailure(watched context.Context, err error) *failure {
	dog := watchdogOf(watched)
	stalled := errors.Is(context.Cause(watched), errStalled)
	dog.stop()
	if stalled {
		if c.measures { // If many reads stall, that is the latency, and patience must grow.
			c.store.latency.observe(c.limit())
		}
		c.stalls.Add(1)
	}
	fed, _ := dog.history()
	f := c.store.classify(err)
	if stalled && f.status == 0 {
		f = &failure{passing: true, stalled: true, detail: fmt.Sprintf("no progress for %v", time.Since(fed).Round(time.Millisecond))}
	}
	return c.count(f, fed)
}

// count notes that an attempt has failed, having last made progress at the given time.
func (c *call) count(f *failure, progressed time.Time) *failure {
	c.failures++
	if c.failures == 1 {
		c.since = progressed
	}
	f.what = c.verb + " " + c.store.where(c.name)
	return f
}

// backOff waits until the next attempt is due, or says why there is none.
func (c *call) backOff(ctx context.Context, f *failure) error {
	const first, longest = 50 * time.Millisecond, 4 * time.Second
	if ctx.Err() != nil {
		return c.interrupted(ctx)
	}
	if !f.passing {
		return f
	}
	if f.throttled() {
		// While other requests succeed, the service is up, and RetryFor starts again.
		c.since = c.lane.servedSince(c.since)
	}
	spent := time.Since(c.since)
	left := c.store.opts.RetryFor - spent
	if left <= 0 || f.retryAfter > left {
		f.detail += fmt.Sprintf(" (gave up after %v, at attempt %d)", spent.Round(time.Millisecond), c.failures)
		return f
	}
	if !f.stalled { // an attempt that stalled has already waited
		delay := min(first<<min(c.failures-1, 10), longest)
		timer := time.NewTimer(min(f.retryAfter+delay/2+rand.N(delay/2), left))
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
			return fmt.Errorf("%w, after %s", c.interrupted(ctx), f.detail)
		}
	}
	c.store.retries.Add(1)
	return nil
}

func (c *call) interrupted(ctx context.Context) error {
	if c.unsigned {
		return fmt.Errorf("%s %s: %w, with no token from %s", c.verb, c.store.where(c.name), ctx.Err(), c.store.auth.source)
	}
	return fmt.Errorf("%s %s: %w", c.verb, c.store.where(c.name), ctx.Err())
}
