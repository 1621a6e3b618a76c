package azure

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

// onTransport returns a store whose requests never leave the process, so that
// it can run on synctest's clock.
func onTransport(t *testing.T, serve roundTripFunc) *store {
	return openURL(t, "http://127.0.0.1/account/ckpt?sig=x", Options{Transport: serve})
}

func reply(r *http.Request, status int, body io.Reader) (*http.Response, error) {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(body), Request: r}, nil
}

func TestUnreachableStoreFailsInTime(t *testing.T) {
	for name, serve := range map[string]roundTripFunc{
		"refused":   func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") },
		"silent":    func(r *http.Request) (*http.Response, error) { <-r.Context().Done(); return nil, r.Context().Err() },
		"throttled": func(r *http.Request) (*http.Response, error) { return reply(r, 503, http.NoBody) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := t.Context()
				s := onTransport(t, func(r *http.Request) (*http.Response, error) {
					if r.Method == http.MethodGet && r.URL.Query().Get("comp") == "blocklist" {
						return reply(r, 200, http.NoBody) // so that the outage meets the blocks
					}
					return serve(r)
				})
				for name, call := range map[string]func() error{
					"create": func() error { return s.Create(ctx, "a", split(make([]byte, 20), 1)) },
					"read":   func() error { _, err := read(ctx, s, "a", 0, -1); return err },
					"load":   func() error { _, _, err := s.Load(ctx, "a", ""); return err },
					"remove": func() error { return s.Remove(ctx, strings.Fields(strings.Repeat("a b/c ", 200))...) },
				} {
					start := time.Now()
					err := call()
					wantErr(t, err, nil, "gave up")
					if took := time.Since(start); took < 30*time.Second || took > 40*time.Second {
						t.Errorf("%s gave up after %v", name, took)
					}
					if errors.Is(err, context.Canceled) || errors.Is(err, tier.ErrNotFound) {
						t.Errorf("%s: %v is of the wrong kind", name, err)
					}
				}
			})
		})
	}
}

// trickle passes on one byte every few seconds.
type trickle struct {
	ctx context.Context
	r   io.Reader
}

func (t trickle) Read(p []byte) (int, error) {
	time.Sleep(5 * time.Second)
	if err := t.ctx.Err(); err != nil {
		return 0, err
	}
	return t.r.Read(p[:1])
}

func TestSlowProgressIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := onTransport(t, func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet {
				return reply(r, 200, trickle{r.Context(), strings.NewReader(`<EnumerationResults ContainerName="ckpt"/>`)})
			}
			if _, err := io.Copy(io.Discard, trickle{r.Context(), r.Body}); err != nil {
				return nil, err
			}
			return reply(r, 201, http.NoBody)
		})
		put(t, s, "a", make([]byte, 100))
		list(t, s, "")
		if s.Retries() != 0 {
			t.Errorf("%d retries", s.Retries())
		}
	})
}

func TestBackoffGrowsAndObeysRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times []time.Time
		s := onTransport(t, func(r *http.Request) (*http.Response, error) {
			if times = append(times, time.Now()); len(times) == 8 {
				return reply(r, 201, http.NoBody)
			}
			resp, err := reply(r, 503, http.NoBody)
			if len(times) == 1 {
				resp.Header.Set("Retry-After", "7")
			}
			return resp, err
		})
		put(t, s, "a", nil)
		gap := func(i int) time.Duration { return times[i].Sub(times[i-1]) }
		if gap(1) < 7*time.Second || gap(7) < 8*gap(2) || s.Retries() != 7 {
			t.Errorf("%d retries, with waits of %v, %v ... %v", s.Retries(), gap(1), gap(2), gap(7))
		}
	})
}

func TestConcurrencyBacksOffAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var active, peak, refused int
		capacity := 4
		s := onTransport(t, func(r *http.Request) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			if active >= capacity {
				refused++
				return reply(r, 503, http.NoBody)
			}
			active++
			peak = max(peak, active)
			mu.Unlock()
			time.Sleep(time.Second)
			mu.Lock()
			active--
			return reply(r, 201, http.NoBody)
		})
		block := make([]byte, 256<<10+1) // the least that waits for its turn
		load := func() {
			var wg sync.WaitGroup
			for range 24 {
				wg.Go(func() {
					for range 10 {
						if err := s.Create(t.Context(), "a", tier.Bytes(block)); err != nil {
							t.Error(err)
						}
					}
				})
			}
			wg.Wait()
		}
		load()
		if refused > 160 {
			t.Errorf("%d refusals for 240 blocks", refused)
		}
		capacity = 100
		load()
		if peak != 24 {
			t.Errorf("concurrency came back to %d, want 24", peak)
		}
	})
}

func TestAThrottledBlockWaitsWhileOthersGetThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end := time.Now().Add(2 * time.Minute)
		s := onTransport(t, func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "unlucky") && time.Now().Before(end) {
				return reply(r, 503, http.NoBody)
			}
			time.Sleep(time.Second)
			return reply(r, 201, http.NoBody)
		})
		block := make([]byte, 256<<10+1) // the least that waits for its turn
		result := make(chan error)
		go func() { result <- s.Create(t.Context(), "unlucky", tier.Bytes(block)) }()
		for time.Now().Before(end) {
			must(t, s.Create(t.Context(), "other", tier.Bytes(block)))
		}
		must(t, <-result)

		end = time.Now().Add(2 * time.Minute)
		if err := s.Create(t.Context(), "unlucky", tier.Bytes(block)); err == nil {
			t.Error("it went on waiting when nothing else got through")
		}
	})
}

func TestSmallRequestsDoNotQueueBehindBlocks(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{Concurrency: 1, StallTimeout: forever})
	var once atomic.Bool
	stuck := make(chan struct{})
	fake.Inject(func(r blobfake.Request) blobfake.Fault {
		if r.Op != blobfake.Stage || once.Swap(true) {
			return blobfake.Fault{}
		}
		close(stuck)
		return blobfake.Fault{Delay: forever}
	})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	done := make(chan error)
	go func() { done <- s.Create(ctx, "big", split(make([]byte, 2<<20), 1<<20)) }()
	<-stuck
	put(t, s, "a", []byte("x"))
	wantContent(t, s, "a", []byte("x"))
	_, err := s.Swap(ctx, "r", "", []byte("x"))
	must(t, err)
	list(t, s, "")
	cancel()
	wantErr(t, <-done, context.Canceled)
}

func TestAListingOrACommitMayTakeAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, fake := onFakeInProcess(t, blobfake.Options{Token: "t"}, nil, Options{Credential: fixedToken("t")})
		fake.Inject(func(r blobfake.Request) (fault blobfake.Fault) {
			if r.Op == blobfake.List || r.Op == blobfake.Commit {
				fault.Delay = 59 * time.Second
			}
			return fault
		})
		must(t, s.Create(t.Context(), "a", split([]byte("xy"), 1)))
		if got := list(t, s, ""); len(got) != 1 || s.Retries() != 2 {
			t.Errorf("listed %v after %d retries", got, s.Retries())
		}
	})
}
