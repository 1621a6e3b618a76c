package azure

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errStalled = errors.New("stalled")

const (
	// minPatience is the least that a read waits for bytes before it asks again. TCP
	// resends a lost packet after 200 ms, and again after 400 more. Asking sooner makes
	// the service send twice what was on its way, over a link that is already full.
	minPatience = 700 * time.Millisecond
	// checkEvery is how often a watchdog looks at its limit.
	checkEvery = 100 * time.Millisecond
)

// watchdog cancels an attempt that makes no progress. Whatever moves the attempt's
// bytes finds the watchdog in the context, and calls feed.
type watchdog struct {
	limit  func() time.Duration // may change while the watchdog waits
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	timer   *time.Timer
	fed     time.Time     // when there last was progress
	longest time.Duration // the longest time without progress so far
	paused  bool
}

type watchdogKey struct{}

// watch returns a context that ends with errStalled if the watchdog goes unfed for
// as long as limit says.
func watch(ctx context.Context, limit func() time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &watchdog{limit: limit, cancel: cancel, fed: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(min(limit(), checkEvery), w.check)
	return context.WithValue(ctx, watchdogKey{}, w), w
}

func watchdogOf(ctx context.Context) *watchdog {
	w, _ := ctx.Value(watchdogKey{}).(*watchdog)
	return w
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.paused {
		return
	}
	if left := w.limit() - time.Since(w.fed); left > 0 {
		w.timer.Reset(min(left, checkEvery))
	} else {
		w.cancel(errStalled)
	}
}

// feed records progress.
func (w *watchdog) feed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.longest, w.fed = max(w.longest, now.Sub(w.fed)), now
}

// pause stops the clock while nobody is waiting for the service.
func (w *watchdog) pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.paused {
		w.longest, w.paused = max(w.longest, time.Since(w.fed)), true
		w.timer.Stop()
	}
}

func (w *watchdog) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fed, w.paused = time.Now(), false
	w.timer.Reset(min(w.limit(), checkEvery))
}

// stop ends the attempt.
func (w *watchdog) stop() {
	w.pause()
	w.cancel(nil)
}

// history returns the time of the last progress, and the longest wait for any.
func (w *watchdog) history() (fed time.Time, longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.fed, w.longest
}

// latency learns how long reads wait for bytes, the way TCP learns its
// retransmission timeout.
type latency struct {
	mu              sync.Mutex
	mean, deviation time.Duration
}

func (l *latency) observe(wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mean == 0 {
		l.mean, l.deviation = wait, wait/2
		return
	}
	l.deviation += ((wait - l.mean).Abs() - l.deviation) / 8
	l.mean += (wait - l.mean) / 8
}

// patience returns how long to wait for bytes. After that, a new request is likely
// to be quicker than the one under way.
func (l *latency) patience() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mean == 0 {
		return 2 * time.Second // allows for a first handshake
	}
	return max(minPatience, 2*l.mean+4*l.deviation)
}
