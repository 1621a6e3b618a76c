package spot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func document(events ...string) string {
	return `{"DocumentIncarnation": 3, "Events": [` + strings.Join(events, ",") + `]}`
}

func notice(kind, vm, notBefore string) string {
	return fmt.Sprintf(`{"EventId": "1", "EventType": %q, "ResourceType": "VirtualMachine", "Resources": ["other", %q],
		"EventStatus": "Scheduled", "NotBefore": %q, "DurationInSeconds": -1}`, kind, vm, notBefore)
}

func TestParse(t *testing.T) {
	now := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	in := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	const none = -1
	for body, want := range map[string]time.Duration{
		document(): none,
		document(notice("Freeze", "vm_1", in(time.Minute))):    none,
		document(notice("Preempt", "vm_10", in(time.Minute))):  none,
		document(notice("Preempt", "VM_1", in(time.Minute))):   time.Minute,
		document(notice("Terminate", "vm_1", in(time.Minute))): time.Minute,
		document(notice("Redeploy", "vm_1", in(time.Minute))):  time.Minute,
		document(notice("Reboot", "vm_1", in(time.Minute))):    time.Minute,
		document(notice("Preempt", "vm_1", in(-time.Minute))):  0,
		document(notice("Preempt", "vm_1", "")):                0,
		document(notice("Preempt", "vm_1", "soon")):            0,

		document(notice("Reboot", "vm_1", in(time.Hour)), notice("Preempt", "vm_1", in(time.Second)), notice("Reboot", "vm_1", in(time.Hour))): time.Second,
	} {
		got, found, err := parse([]byte(body), "vm_1", now)
		if err != nil || found != (want != none) || found && got.Sub(now) != want {
			t.Errorf("%s gives %v, %v, %v; want %v", body, got, found, err, want)
		}
	}
	for _, body := range []string{"", "<html>", "null", `{"error": "bad request"}`, `{"Events": 1}`} {
		if _, _, err := parse([]byte(body), "vm_1", now); err == nil {
			t.Errorf("%q is taken for a list of events", body)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(document(notice("Preempt", "vm", "Mon, 19 Sep 2016 18:29:47 GMT"), notice("Freeze", "vm", "")))
	now := time.Date(2016, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, body string) {
		if deadline, found, err := parse([]byte(body), "vm", now); found && (err != nil || deadline.Before(now)) {
			t.Errorf("found a notice for %v, with error %v", deadline, err)
		}
	})
}

func TestWatchOutlastsFailures(t *testing.T) {
	want := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	early := document(notice("Preempt", "vm_1", ""))
	reply := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
	}
	script := []http.Handler{
		http.NotFoundHandler(), // the name
		reply("\n"),
		reply("vm_1\n"),
		reply(document()), // the events
		http.RedirectHandler("/elsewhere", http.StatusFound),
		reply(document(notice("Preempt", "vm_2", ""))),
		reply(early + strings.Repeat(" ", maxResponse)),
		reply("<html>"),
		reply(document(notice("Preempt", "vm_1", want.Format(http.TimeFormat)))),
	}
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i, path := min(int(requests.Add(1)), len(script))-1, eventsPath
		if i < 3 {
			path = namePath
		}
		if r.Method != http.MethodGet || r.RequestURI != path || r.Header.Get("Metadata") != "true" {
			t.Errorf("request %d is %s %s with %v", i, r.Method, r.RequestURI, r.Header)
		}
		script[i].ServeHTTP(w, r)
	}))
	defer server.Close()

	var errs []error
	got, err := Watch(t.Context(), Config{URL: server.URL + "/", Interval: time.Millisecond}, func(err error) { errs = append(errs, err) })
	if err != nil || !got.Equal(want) {
		t.Errorf("Watch gives %v and %v, want %v", got, err, want)
	}
	if len(errs) != 3 {
		t.Errorf("three runs of failures were reported as %q", errs)
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// slowService answers without a network, after each of the delays in turn.
func slowService(bodies []string, delays ...time.Duration) Config {
	i := -1
	return Config{URL: "http://127.0.0.1", VM: "vm", Client: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		i++
		select {
		case <-time.After(delays[i]):
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(bodies[i]))}, nil
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	})}}
}

func TestOnlyTheFirstRequestMayBeSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := slowService([]string{document(), "", document(notice("Preempt", "vm", ""))}, 2*time.Minute, time.Hour, 0)
		want := time.Now().Add(2*time.Minute + time.Second + timeout + time.Second)
		if got, err := Watch(t.Context(), cfg, nil); err != nil || !got.Equal(want) {
			t.Errorf("Watch gives %v and %v, want %v", got, err, want)
		}
	})
}

func TestWatchEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := Watch(ctx, slowService(nil, time.Hour), func(err error) { t.Errorf("reported %v", err) })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Watch gives %v", err)
		}
	})
}

func TestBadConfigSendsNothing(t *testing.T) {
	client := &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		t.Fatalf("asked %s", r.URL)
		return nil, nil
	})}
	for _, cfg := range []Config{
		{}, {URL: "127.0.0.1"}, {URL: "ftp://127.0.0.1"}, {URL: "http://"},
		{URL: "http://127.0.0.1" + eventsPath}, {URL: "http://127.0.0.1", Interval: -1},
	} {
		cfg.Client = client
		if _, err := Watch(t.Context(), cfg, nil); err == nil {
			t.Errorf("%+v is accepted", cfg)
		}
	}
}
