// Package wait has the ways in which Cairn waits.
//
// Ranks learn about each other only by asking the store, so much of their waiting is
// polling. [Until] and [Retry] repeat a request with a [Backoff], and go by the class
// of its error (see package fault) to decide when to give up. Within one process, a
// [Signal] wakes the goroutines that wait for some state to change.
//
// Every wait ends when its context does, and then returns the context's cause.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error { return For(ctx, nil, d) }

// For waits until event is ready, d has passed, or ctx ends. It returns an error only
// if ctx has ended. A nil event is never ready.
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
