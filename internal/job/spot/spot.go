// Package spot waits for Azure's Scheduled Events to announce that this virtual
// machine is being taken away.
package spot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
)

const (
	eventsPath = "/metadata/scheduledevents?api-version=2020-07-01"
	namePath   = "/metadata/instance/compute/name?api-version=2021-02-01&format=text"

	// The first request turns the service on, which can take two minutes. Later
	// ones must not use up a notice of 30 seconds.
	firstTimeout = 150 * time.Second
	timeout      = 5 * time.Second

	maxResponse = 1 << 20

	// near is the longest of the usual notices. Those for failing hardware come days ahead.
	near = 15 * time.Minute
	// failuresToReport is how many turns in a row must fail before that is worth a warning.
	failuresToReport = 3
)

var errThrottled = errors.New("the service is asked too often")

// Config says where to ask, and who is asking.
type Config struct {
	// URL is the metadata service's base address. It is required.
	URL         string
	Rank, World int
	// Grace is how long the job needs to stop. It matters only if that is over 15 minutes.
	Grace time.Duration
	// Transport is optional. The default uses no proxy.
	Transport http.RoundTripper

	// OnDistant is told, at each request, of every notice that is not near yet.
	OnDistant func(Notice)
	// OnError is called when requests keep failing, and not again until one has succeeded.
	OnError func(error)
}

// Watch blocks until this machine is about to be preempted, terminated, redeployed or rebooted.
// Until a notice is near it goes on asking, since Azure may yet cancel the event or move it.
// It never acknowledges an event, which would let it start early.
//
// Watch goes on asking however the service fails. It returns an error only for a bad Config or
// when ctx ends.
func Watch(ctx context.Context, cfg Config) (Notice, error) {
	base, _, _ := strings.Cut(cfg.URL, "/metadata/scheduledevents") // Azure's documents give the whole URL.
	if u, err := url.Parse(base); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(base, "?#") {
		return Notice{}, errors.New("the URL for eviction notices must be a base address, with no query")
	}
	w := watcher{base: strings.TrimRight(base, "/"), client: http.Client{Transport: cfg.Transport}}
	if w.client.Transport == nil {
		w.client.Transport = &http.Transport{}
		defer w.client.CloseIdleConnections()
	}
	w.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	turns, failures := newTurns(cfg.Rank, cfg.World), 0
	for wait.Sleep(ctx, turns.untilNext()) == nil {
		notices, err := w.poll(ctx)
		for _, n := range notices {
			if time.Until(n.Deadline) <= max(near, cfg.Grace) {
				return n, nil
			}
			cfg.OnDistant(n)
		}
		turns.record(errors.Is(err, errThrottled))
		failures++
		if err == nil {
			failures = 0
		}
		if failures == failuresToReport && ctx.Err() == nil {
			cfg.OnError(fmt.Errorf("ask for eviction notices: %w", err))
		}
	}
	return Notice{}, ctx.Err()
}

type watcher struct {
	client   http.Client
	base, vm string
	answered bool     // The service has listed the events at least once.
	over     []string // the ids of the events that were over by then
}

// poll returns the notices that are still to do their harm, earliest first.
func (w *watcher) poll(ctx context.Context) ([]Notice, error) {
	if w.vm == "" {
		name, err := w.get(ctx, namePath, timeout)
		if err != nil {
			return nil, err
		}
		w.vm = strings.TrimSpace(string(name))
		if w.vm == "" {
			return nil, errors.New("the service gives this machine no name")
		}
	}
	limit := firstTimeout
	if w.answered {
		limit = timeout
	}
	body, err := w.get(ctx, eventsPath, limit)
	if err != nil {
		return nil, err
	}
	notices, err := parse(body, w.vm, time.Now())
	if err != nil {
		return nil, err
	}
	for _, n := range notices {
		if !w.answered && n.isOver() {
			w.over = append(w.over, n.ID)
		}
	}
	w.answered = true
	return slices.DeleteFunc(notices, func(n Notice) bool { return n.isOver() && slices.Contains(w.over, n.ID) }), nil
}

func (w *watcher) get(ctx context.Context, path string, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.base+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Metadata", "true")
	resp, err := w.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusTooManyRequests {
		return nil, errThrottled
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: status %d", req.URL.Redacted(), resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))
	if len(body) > maxResponse {
		return nil, fmt.Errorf("%s: the response is over %d bytes", req.URL.Redacted(), maxResponse)
	}
	return body, err
}
