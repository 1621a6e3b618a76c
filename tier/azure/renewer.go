package azure

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
)

const (
	// fetchTimeout outlasts the SDK's own retries of a managed identity, which wait for a
	// metadata service that may be away for 70 seconds.
	fetchTimeout = 2 * time.Minute
	// fetchTries is how often one fetch asks. The default chain looks for the metadata service
	// only once, for a second, and a busy machine can miss that.
	fetchTries = 3
	// renewalPause is the least time between fetches while there is a secret to go on with.
	renewalPause = 10 * time.Second
)

// secret is a token or a SAS.
type secret struct {
	value   string
	expires time.Time // zero if it does not say
	renewAt time.Time // zero if it is kept until the service refuses it
}

// renewer keeps a secret fresh for all the requests of a store. It fetches the next one in
// the background, so a request waits only if there is none to use. No request's deadline or
// watchdog can cut a fetch short.
type renewer struct {
	fetch func(context.Context) (secret, error)

	mu      sync.Mutex
	current secret    // zero if there is none
	since   time.Time // when it first came
	asked   time.Time // when the last fetch ended
	worked  bool      // some fetch has succeeded
	running *renewal  // nil unless a fetch is under way
}

// renewal is one fetch, which any number of requests may wait for.
type renewal struct {
	cancel context.CancelFunc
	done   chan struct{} // closed once the fields below are set
	secret secret
	err    error
}

// get returns the secret for a request. A nil renewer has none. If the fetch fails, the
// error is a signInError.
func (r *renewer) get(ctx context.Context) (secret, error) {
	if r == nil {
		return secret{}, nil
	}
	current, next := r.currentOrNext()
	if next == nil {
		return current, nil
	}
	select {
	case <-next.done:
		return next.secret, next.err
	case <-ctx.Done():
		return secret{}, ctx.Err()
	}
}

// currentOrNext starts a fetch if one is due. It returns that only if there is no secret to use.
func (r *renewer) currentOrNext() (secret, *renewal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A secret that has just come is tried whatever it says, since this machine's clock may be wrong.
	rested := time.Since(r.asked) >= renewalPause
	unusable := r.current.value == "" || rested && isPast(r.current.expires)
	if r.running == nil && (unusable || rested && isPast(r.current.renewAt)) {
		r.running = r.start()
	}
	if unusable {
		return secret{}, r.running
	}
	return r.current, nil
}

func isPast(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

func (r *renewer) start() *renewal {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	n := &renewal{cancel: cancel, done: make(chan struct{})}
	// The requests are told when the time is up, even if the caller's function takes no notice.
	context.AfterFunc(ctx, func() { r.finish(n, secret{}, fmt.Errorf("it gave no answer: %w", ctx.Err())) })
	go func() {
		defer cancel()
		fetched, err := r.ask(ctx)
		if ctx.Err() == nil {
			r.finish(n, fetched, err)
		}
	}()
	return n
}

func (r *renewer) ask(ctx context.Context) (secret, error) {
	backoff := wait.Backoff{Min: 100 * time.Millisecond, Max: time.Second}
	for try := 1; ; try++ {
		var fetched secret
		err := fault.Guard(func() (err error) {
			fetched, err = r.fetch(ctx)
			return err
		})
		if err == nil || try == fetchTries || isRefusal(err) || wait.Sleep(ctx, backoff.Next()) != nil {
			return fetched, err
		}
	}
}

// finish ends a fetch, unless it has ended already.
func (r *renewer) finish(n *renewal, fetched secret, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running != n {
		return
	}
	r.running, r.asked = nil, time.Now()
	if err != nil {
		n.err = newSignInError(err, r.worked)
		if isPast(r.current.expires) {
			r.current = secret{}
		}
	} else {
		if !fetched.expires.IsZero() && fetched.expires.Before(r.current.expires) { // It comes from a stale file, say.
			fetched = r.current
		}
		if fetched.value != r.current.value {
			r.since = r.asked
		}
		n.secret, r.current, r.worked = fetched, fetched, true
	}
	close(n.done)
}

// discard drops a secret that the service has refused, and reports whether the request is
// worth repeating with another. It is not if that secret has only just come.
func (r *renewer) discard(refused secret) bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.value != refused.value {
		return true
	}
	if time.Since(r.asked) < renewalPause {
		return false
	}
	r.current = secret{}
	return true
}

// held returns the current secret, if there is one, and when it first came.
func (r *renewer) held() (current secret, since time.Time) {
	if r == nil {
		return secret{}, time.Time{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current, r.since
}

// interrupt ends a fetch that is under way. A later request starts another.
func (r *renewer) interrupt() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running != nil {
		r.running.cancel()
	}
}
