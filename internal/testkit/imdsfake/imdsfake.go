// Package imdsfake is Azure's instance metadata service, for tests: a machine's name, its
// scheduled events and the tokens of its managed identity, with the service's rate limit.
//
// A Service is a handler, and also a transport that answers without any network. So it can stand
// in for the service's fixed address, and works on a simulated clock.
package imdsfake

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// What the service gives out.
const (
	VM    = "vm_1"
	Token = "token-of-the-managed-identity"
)

// requestsPerSecond is how often one machine may ask for anything but a token.
const requestsPerSecond = 5

// Event is a scheduled event of this machine.
type Event struct {
	ID, Type  string
	NotBefore time.Time // zero once it has started
}

// Stats counts requests.
type Stats struct{ Requests, Throttled, Tokens int }

// Service is one machine's service. The zero value works, and is safe for concurrent use.
type Service struct {
	mu     sync.Mutex
	events []Event
	recent []time.Time // of the requests that count towards the rate limit
	stats  Stats

	awayUntil  time.Time
	awayStatus int
}

// Schedule replaces the events.
func (s *Service) Schedule(events ...Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = events
}

// Away makes the service answer with status for a while, or not at all if that is 0.
func (s *Service) Away(d time.Duration, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awayUntil, s.awayStatus = time.Now().Add(d), status
}

// Stats returns the counts so far.
func (s *Service) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// RoundTrip answers a request, whichever host it is for.
func (s *Service) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	resp := w.Result()
	resp.Request = r
	return resp, nil
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body := s.answer(r)
	if status == 0 {
		<-r.Context().Done()
		return
	}
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func (s *Service) answer(r *http.Request) (status int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.stats.Requests++
	switch {
	case now.Before(s.awayUntil):
		return s.awayStatus, ""
	case r.Method != http.MethodGet || r.Header.Get("Metadata") != "true":
		return http.StatusBadRequest, ""
	case r.URL.Path == "/metadata/identity/oauth2/token":
		s.stats.Tokens++
		return http.StatusOK, fmt.Sprintf(`{"access_token": %q, "expires_in": "3600", "token_type": "Bearer", "resource": %q}`, Token, r.URL.Query().Get("resource"))
	}
	s.recent = slices.DeleteFunc(s.recent, func(t time.Time) bool { return now.Sub(t) >= time.Second })
	if len(s.recent) >= requestsPerSecond {
		s.stats.Throttled++
		return http.StatusTooManyRequests, ""
	}
	s.recent = append(s.recent, now)
	switch r.URL.Path {
	case "/metadata/instance/compute/name":
		return http.StatusOK, VM
	case "/metadata/scheduledevents":
		return http.StatusOK, s.document()
	}
	return http.StatusNotFound, ""
}

func (s *Service) document() string {
	events := []map[string]any{}
	for _, e := range s.events {
		status, notBefore := "Started", ""
		if !e.NotBefore.IsZero() {
			status, notBefore = "Scheduled", e.NotBefore.UTC().Format(http.TimeFormat)
		}
		events = append(events, map[string]any{"EventId": e.ID, "EventType": e.Type, "Resources": []string{VM}, "EventStatus": status, "NotBefore": notBefore})
	}
	text, _ := json.Marshal(map[string]any{"DocumentIncarnation": 1, "Events": events}) // These types always encode.
	return string(text)
}
