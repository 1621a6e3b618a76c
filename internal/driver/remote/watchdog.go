package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

var errStalled = errors.New("stalled")

// checkEvery is how often a watchdog looks at its limit.
const checkEvery = 100 * time.Millisecond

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
func watch(ctx context.Context, limit func() time.Duration) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &watchdog{limit: limit, cancel: cancel, fed: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(min(limit(), checkEvery), w.check)
	return context.WithValue(ctx, watchdogKey{}, w)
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

// WatchReply tells the watchdog of an attempt, given its context, that a reply has come, and then
// of progress in the reply's body. An SDK reads some bodies by itself, so this goes beneath it.
func WatchReply(ctx context.Context, reply *http.Response) {
	if dog := watchdogOf(ctx); dog != nil {
		dog.feed()
		reply.Body = watchedBody{reply.Body, dog}
	}
}

type watchedBody struct {
	io.ReadCloser
	dog *watchdog
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.dog.feed()
	}
	return n, err
}
