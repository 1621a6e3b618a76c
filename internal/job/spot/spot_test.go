package spot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/testkit/imdsfake"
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
		got, err := parse([]byte(body), "vm_1", now)
		if err != nil || (got == nil) != (want == none) || got != nil && got[0].Deadline.Sub(now) != want {
			t.Errorf("%s gives %v, %v; want %v", body, got, err, want)
		}
	}
	for _, body := range []string{"", "<html>", "null", `{"error": "bad request"}`, `{"Events": 1}`} {
		if _, err := parse([]byte(body), "vm_1", now); err == nil {
			t.Errorf("%q is taken for a list of events", body)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(document(notice("Preempt", "vm", "Mon, 19 Sep 2016 18:29:47 GMT"), notice("Freeze", "vm", "")))
	now := time.Date(2016, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, body string) {
		if notices, err := parse([]byte(body), "vm", now); notices != nil && (err != nil || notices[0].Deadline.Before(now)) {
			t.Errorf("found %v, with error %v", notices, err)
		}
	})
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// alone is the only rank of a job, which asks through a transport and expects no trouble.
func alone(t *testing.T, service http.RoundTripper) Config {
	return Config{
		URL: "http://metadata/", World: 1, Transport: service,
		OnDistant: func(n Notice) { t.Errorf("%v is distant", n) },
		OnError:   func(err error) { t.Errorf("reported %v", err) },
	}
}

// wantNotice watches until a notice comes, which must be at most a second after the given time.
func wantNotice(t *testing.T, cfg Config, id string, at time.Time) {
	t.Helper()
	got, err := Watch(t.Context(), cfg)
	if late := time.Since(at); err != nil || got.ID != id || late < 0 || late > time.Second {
		t.Errorf("got %v and %v, %v late; want %s", got, err, late, id)
	}
}

func TestWatchOutlastsFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reply := func(body string) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
		}
		now := document(notice("Preempt", "vm_1", ""))
		script := []http.Handler{
			http.NotFoundHandler(), // the name
			reply("\n"),
			reply("vm_1\n"),
			reply(document()), // the events
			reply(document(notice("Preempt", "vm_2", ""))),
			http.RedirectHandler("/elsewhere", http.StatusFound),
			reply(now + strings.Repeat(" ", maxResponse)),
			reply("<html>"),
			reply("<html>"),
			reply(now),
		}
		requests := 0
		cfg := alone(t, transport(func(r *http.Request) (*http.Response, error) {
			path, w := eventsPath, httptest.NewRecorder()
			if requests < 3 {
				path = namePath
			}
			if r.Method != http.MethodGet || r.URL.RequestURI() != path || r.Header.Get("Metadata") != "true" {
				t.Errorf("request %d is %s %s with %v", requests, r.Method, r.URL, r.Header)
			}
			script[requests].ServeHTTP(w, r)
			requests++
			return w.Result(), nil
		}))
		var errs []error
		cfg.OnError = func(err error) { errs = append(errs, err) }
		if _, err := Watch(t.Context(), cfg); err != nil || requests != len(script) || len(errs) != 1 {
			t.Errorf("Watch gives %v after %d requests, and reported %q", err, requests, errs)
		}
	})
}

func TestOnlyTheFirstRequestMayBeSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, delays := new(imdsfake.Service), []time.Duration{0, 2 * time.Minute, time.Hour, 0}
		cfg := alone(t, transport(func(r *http.Request) (*http.Response, error) {
			delay := delays[0]
			delays = delays[1:]
			if len(delays) == 0 {
				service.Schedule(imdsfake.Event{ID: "spot", Type: "Preempt"})
			}
			_ = wait.Sleep(r.Context(), delay)
			return service.RoundTrip(r)
		}))
		wantNotice(t, cfg, "spot", time.Now().Add(2*time.Minute+timeout+3*time.Second))
	})
}

func TestADistantNoticeIsWarnedOfUntilItIsNear(t *testing.T) {
	for grace, ahead := range map[time.Duration]time.Duration{0: 15 * time.Minute, time.Hour: time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			service, start := new(imdsfake.Service), time.Now()
			cancelled := imdsfake.Event{ID: "cancelled", Type: "Reboot", NotBefore: start.Add(90 * time.Minute)}
			repair := imdsfake.Event{ID: "repair", Type: "Redeploy", NotBefore: start.Add(2 * time.Hour)}
			service.Schedule(cancelled, repair)
			time.AfterFunc(time.Minute, func() { service.Schedule(repair) })
			cfg, told := alone(t, service), map[string]bool{}
			cfg.Grace, cfg.OnDistant = grace, func(n Notice) { told[n.ID] = true }
			wantNotice(t, cfg, "repair", repair.NotBefore.Add(-ahead))
			if len(told) != 2 {
				t.Errorf("it told of %v", told)
			}
		})
	}
}

func TestOnlyARebootThatIsOverIsIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, over := new(imdsfake.Service), imdsfake.Event{ID: "over", Type: "Reboot"}
		service.Schedule(over)
		time.AfterFunc(5*time.Minute, func() { service.Schedule(over, imdsfake.Event{ID: "host failure", Type: "Reboot"}) })
		wantNotice(t, alone(t, service), "host failure", time.Now().Add(5*time.Minute))

		service.Schedule(imdsfake.Event{ID: "spot", Type: "Preempt"})
		cfg := alone(t, service)
		cfg.URL = "http://metadata" + eventsPath
		wantNotice(t, cfg, "spot", time.Now())
	})
}

func TestTheRanksOfANodeKeepToTheRateLimit(t *testing.T) {
	const watched = 10 * time.Minute
	for name, test := range map[string]struct {
		ranks, stride int
		throttled     float64 // the most, as a share of the requests
	}{
		"one":           {1, 1, 0},
		"eight":         {8, 1, 0},
		"dealt in turn": {8, 8, 0.03},
		"sixteen":       {16, 1, 0.05},
	} {
		synctest.Test(t, func(t *testing.T) {
			service, notice := new(imdsfake.Service), time.Now().Add(watched)
			time.AfterFunc(watched, func() { service.Schedule(imdsfake.Event{Type: "Preempt", NotBefore: notice.Add(30 * time.Second)}) })
			ctx, heard := context.WithCancel(t.Context())
			var ranks sync.WaitGroup
			for i := range test.ranks {
				cfg := alone(t, service)
				cfg.Rank, cfg.World = i*test.stride, 1024
				if test.throttled > 0 {
					cfg.OnError = func(error) {}
				}
				ranks.Go(func() {
					defer heard()
					_, _ = Watch(ctx, cfg)
				})
			}
			ranks.Wait()
			heard()
			stats, late := service.Stats(), time.Since(notice)
			if float64(stats.Throttled) > test.throttled*float64(stats.Requests) || late < 0 || late > 4*time.Second {
				t.Errorf("%s: %+v, and the notice was heard after %v", name, stats, late)
			}
			if perSecond := float64(stats.Requests) / watched.Seconds(); test.ranks <= 8 && perSecond > 2.1 {
				t.Errorf("%s: %.1f requests a second", name, perSecond)
			}
		})
	}
}

func TestWatchEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := new(imdsfake.Service)
		service.Away(time.Hour, 0)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if _, err := Watch(ctx, alone(t, service)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Watch gives %v", err)
		}
	})
}

func TestBadConfigSendsNothing(t *testing.T) {
	service := new(imdsfake.Service)
	for _, address := range []string{"", "127.0.0.1", "ftp://127.0.0.1", "http://", "http://127.0.0.1" + namePath} {
		if _, err := Watch(t.Context(), Config{URL: address, Transport: service}); err == nil || service.Stats().Requests > 0 {
			t.Errorf("%q is accepted", address)
		}
	}
}
