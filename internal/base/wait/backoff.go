package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff yields delays that start at Min and grow by half each time, up to Max.
// [Jitter] is added after that, so a delay can be half as long again as Max.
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

// PollBackoff returns the backoff for polling an object that the given number of
// ranks all poll. Together they then make under a thousand requests a second.
func PollBackoff(ranks int) Backoff {
	least := time.Duration(ranks) * time.Millisecond
	return Backoff{Min: max(least, 2*time.Millisecond), Max: max(least, 500*time.Millisecond)}
}

// SmallWorld is how many ranks may all make a request at once.
const SmallWorld = 64

// Stagger sleeps for a millisecond for each lower rank, so that the ranks do not all
// ask for one object at the same moment. Up to [SmallWorld] ranks, it does not sleep.
func Stagger(ctx context.Context, rank, world int) error {
	if world <= SmallWorld {
		return context.Cause(ctx)
	}
	return Sleep(ctx, time.Duration(rank)*time.Millisecond)
}
