// Package spot waits for Azure's Scheduled Events to announce that this virtual
// machine is being taken away.
package spot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	eventsPath = "/metadata/scheduledevents?api-version=2020-07-01"
	namePath   = "/metadata/instance/compute/name?api-version=2021-02-01&format=text"

	// The first request turns the service on, which can take two minutes. Later
	// ones must not use up a notice of 30 seconds.
	firstTimeout = 150 * time.Second
	timeout      = 5 * time.Second

	maxResponse = 1 << 20
)

// Config says where to ask, and about which machine.
type Config struct {
	// URL is the metadata service's base address. It is required.
	URL string
	// VM is this machine's name. By default the service is asked for it.
	VM string
	// Client is optional. Unless it has a Transport, no proxy is used.
	Client *http.Client
	// Interval is the pause between requests, by default one second.
	Interval time.Duration
}

// Watch blocks until this machine is due to be preempted, terminated,
// redeployed or rebooted, and returns the earliest time that this may happen.
// It never acknowledges an event, which would let it start early.
//
// Watch goes on asking however the service fails. It calls onError, if not nil,
// when requests start to fail, and not again until one has succeeded. It returns
// an error only for a bad Config or when ctx ends.
func Watch(ctx context.Context, cfg Config, onError func(error)) (deadline time.Time, err error) {
	if u, err := url.Parse(cfg.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(cfg.URL, "?#") {
		return time.Time{}, errors.New("the URL for eviction notices must be a base address, such as checkpoint.AzureMetadataURL")
	}
	if cfg.Interval < 0 {
		return time.Time{}, fmt.Errorf("the interval between requests for eviction notices is negative: %v", cfg.Interval)
	}
	w := watcher{base: strings.TrimRight(cfg.URL, "/"), vm: cfg.VM, eventsTimeout: firstTimeout}
	if cfg.Client != nil {
		w.client = *cfg.Client
	}
	if w.client.Transport == nil {
		w.client.Transport = &http.Transport{}
		defer w.client.CloseIdleConnections()
	}
	w.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	for failing := false; ; {
		deadline, found, err := w.poll(ctx)
		if found {
			return deadline, nil
		}
		if err != nil && !failing && onError != nil && ctx.Err() == nil {
			onError(fmt.Errorf("ask for eviction notices: %w", err))
		}
		failing = err != nil
		select {
		case <-time.After(cmp.Or(cfg.Interval, time.Second)):
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		}
	}
}

type watcher struct {
	client        http.Client
	base, vm      string
	eventsTimeout time.Duration
}

func (w *watcher) poll(ctx context.Context) (deadline time.Time, found bool, err error) {
	if w.vm == "" {
		name, err := w.get(ctx, namePath, timeout)
		if err != nil {
			return time.Time{}, false, err
		}
		w.vm = strings.TrimSpace(string(name))
		if w.vm == "" {
			return time.Time{}, false, errors.New("the service gives this machine no name")
		}
	}
	body, err := w.get(ctx, eventsPath, w.eventsTimeout)
	if err != nil {
		return time.Time{}, false, err
	}
	w.eventsTimeout = timeout
	return parse(body, w.vm, time.Now())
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
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: status %d", req.URL.Redacted(), resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))
	if len(body) > maxResponse {
		return nil, fmt.Errorf("%s: the response is over %d bytes", req.URL.Redacted(), maxResponse)
	}
	return body, err
}
