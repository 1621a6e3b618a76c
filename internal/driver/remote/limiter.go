package remote

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Limiter bounds the requests in flight. The bound halves when the service
// throttles, and grows by one for every eight requests that succeed. A nil
// limiter admits everything.
type Limiter struct {
	ceiling float64

	mu      sync.Mutex
	limit   float64
	active  int
	cuts    int        // how often limit was halved
	waiting []chan int // in order of arrival; each is sent its ticket
	served  time.Time  // when a request last succeeded
}

// NewLimiter returns a limiter whose bound starts at its ceiling.
func NewLimiter(ceiling int) *Limiter {
	return &Limiter{ceiling: float64(ceiling), limit: float64(ceiling)}
}

// acquire waits until a request may start, and returns a ticket to pass to release.
// The ticket is the number of cuts at that moment.
func (l *Limiter) acquire(ctx context.Context) (ticket int, err error) {
	if l == nil {
		return 0, nil
	}
	turn := make(chan int, 1)
	l.mu.Lock()
	l.waiting = append(l.waiting, turn)
	l.admit()
	l.mu.Unlock()
	select {
	case ticket = <-turn:
		return ticket, nil
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, turn); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	} else {
		l.active--
		l.admit()
	}
	return 0, ctx.Err()
}

// release ends a request, which failed with f unless f is nil.
func (l *Limiter) release(ticket int, f *Failure) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case f == nil:
		l.limit, l.served = min(l.ceiling, l.limit+1.0/8), time.Now()
	case f.Throttled && ticket == l.cuts: // the last cut has allowed for older requests
		l.limit = max(1, l.limit/2)
		l.cuts++
	}
	l.active--
	l.admit()
}

// servedSince returns when a request last succeeded, or t if none has since.
func (l *Limiter) servedSince(t time.Time) time.Time {
	if l == nil {
		return t
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.served.After(t) {
		return l.served
	}
	return t
}

func (l *Limiter) admit() {
	for len(l.waiting) > 0 && l.active < int(l.limit) {
		l.waiting[0] <- l.cuts
		l.waiting = slices.Delete(l.waiting, 0, 1)
		l.active++
	}
}
