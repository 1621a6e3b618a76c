package blobfake

import (
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Op is a kind of request.
type Op string

// The requests that the server knows.
const (
	Get             Op = "Get"
	Head            Op = "Head"
	Put             Op = "Put"
	Delete          Op = "Delete"
	Stage           Op = "Stage"
	StageFromURL    Op = "StageFromURL"
	Commit          Op = "Commit"
	GetBlockList    Op = "GetBlockList"
	SetTier         Op = "SetTier"
	List            Op = "List"
	GetContainer    Op = "GetContainer"
	CreateContainer Op = "CreateContainer"
	Unknown         Op = "Unknown"
)

func operation(r *http.Request, query url.Values) Op {
	copies := r.Header.Get("x-ms-copy-source") != ""
	switch key := r.Method + " " + query.Get("restype") + "/" + query.Get("comp"); {
	case key == "PUT /block" && copies:
		return StageFromURL
	case copies:
	case key == "GET /":
		return Get
	case key == "HEAD /":
		return Head
	case key == "PUT /":
		return Put
	case key == "DELETE /":
		return Delete
	case key == "PUT /block":
		return Stage
	case key == "PUT /blocklist":
		return Commit
	case key == "GET /blocklist":
		return GetBlockList
	case key == "PUT /tier":
		return SetTier
	case key == "GET container/list":
		return List
	case key == "GET container/", key == "HEAD container/":
		return GetContainer
	case key == "PUT container/":
		return CreateContainer
	}
	return Unknown
}

// Request describes a request that has just arrived.
type Request struct {
	Op     Op
	Name   string // of the blob, from the container's root
	Header http.Header
	Nth    int // among the requests of this Op, from 1
	Active int // requests being served, this one included
}

// Fault is what goes wrong with one request. With the zero value, nothing does.
type Fault struct {
	Delay time.Duration // before anything else

	// Status, if set, is the answer, and the request has no effect.
	Status     int
	Code       string
	RetryAfter time.Duration

	Drop      bool // hang up; the request has no effect
	LoseReply bool // carry the request out, then hang up
	Corrupt   bool // flip a bit of the request's body

	// After this many bytes of a body, in either direction, Stall and then Cut
	// take effect.
	After int64
	Stall time.Duration
	Cut   bool
}

// Busy is the service's answer when it throttles.
func Busy() Fault { return Fault{Status: http.StatusServiceUnavailable, Code: "ServerBusy"} }

// Inject makes the server call choose for the fault of each later request, or stop
// doing so if choose is nil. Choose is called concurrently, and may block or use the
// server.
func (s *Server) Inject(choose func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inject = choose
}

// Stats counts what the server has done.
type Stats struct {
	Requests      map[Op]int // those that failed too
	BytesReceived int64      // of blob content
	BytesServed   int64      // of blob content
}

// Total is the number of requests of all kinds.
func (s Stats) Total() (n int) {
	for _, count := range s.Requests {
		n += count
	}
	return n
}

// Stats returns the counts since the start or the last ResetStats.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Requests = maps.Clone(stats.Requests)
	return stats
}

// ResetStats zeroes the counts, and with them [Request.Nth].
func (s *Server) ResetStats() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats = Stats{Requests: map[Op]int{}}
}

// misbehave applies the faults that come before a request is looked at.
func (x *exchange) misbehave() *refusal {
	x.sleep(x.link.Latency + x.fault.Delay)
	if x.fault.Drop {
		x.hangUp()
	}
	if x.fault.RetryAfter > 0 {
		x.w.Header().Set("Retry-After", strconv.Itoa(int(x.fault.RetryAfter.Seconds())))
	}
	if x.fault.Status != 0 {
		return &refusal{x.fault.Status, x.fault.Code}
	}
	return nil
}
