// Package blobfake is an in-process Azure Blob service for tests and benchmarks.
//
// It speaks enough of the REST protocol, on loopback, for the real SDK. It adds
// what Azurite lacks: faults, a shaped link, hierarchical namespaces, access
// times, slow rehydration, block limits, expiry, and the settings that change the bill.
// It has one account with one container, and takes its own SAS tokens and a bearer
// token, but no account key.
package blobfake

import (
	"cmp"
	"crypto/rand"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The names of the only account and container.
const (
	Account   = "fakeaccount"
	Container = "ckpt"
)

// Options describes the account. The zero value is a flat, standard account on
// a link without limits.
type Options struct {
	Hierarchical   bool          // directories are real, and index tags are refused
	NoTiers        bool          // like a premium account
	DefaultTier    string        // of a blob that is written without one; "Hot" by default
	FixedTiers     bool          // no blob may change its tier, as with some kinds of encryption
	SoftDelete     bool          // a delete says that it is not permanent
	Versioning     bool          // a write says which version it made
	Immutable      bool          // every blob is under an immutability policy
	NoContainer    bool          // the container has yet to be created
	TrackAccess    bool          // reads move a blob's last-access time
	RehydrateAfter time.Duration // how long a blob takes to leave the archive
	MaxBlocks      int           // committed blocks a blob; 50,000 by default
	PageSize       int           // entries a listing page; 5,000 by default
	EmptyPages     bool          // an empty page comes before every other
	TLS            bool          // serve https; see [Server.Transport]
	Token          string        // the bearer token to accept, if any
	Host           string        // the IP address to listen on; 127.0.0.1 by default
	Link           Link
	Now            func() time.Time // for the times of blobs; time.Now by default
}

// Server is a running service. Its methods are safe for concurrent use.
type Server struct {
	opts   Options
	http   *http.Server
	web    *httptest.Server
	url    string // of the container
	secret string
	client *http.Transport
	active sync.WaitGroup
	done   chan struct{}

	missing atomic.Bool // The container has yet to be created.

	mu      sync.Mutex
	blobs   map[string]*blob
	staged  map[string]map[string]*block
	etags   uint64
	pool    pool
	inject  func(Request) Fault
	link    Link
	busy    time.Time // when the link will have carried all bytes so far, at its rate
	stats   Stats
	serving int
	closed  bool
}

func newServer(opts Options) *Server {
	opts.MaxBlocks = cmp.Or(opts.MaxBlocks, 50_000)
	opts.DefaultTier = cmp.Or(opts.DefaultTier, "Hot")
	opts.PageSize = cmp.Or(opts.PageSize, 5000)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	s := &Server{
		opts:   opts,
		secret: rand.Text(),
		client: &http.Transport{},
		done:   make(chan struct{}),
		blobs:  map[string]*blob{},
		staged: map[string]map[string]*block{},
		link:   opts.Link,
		stats:  Stats{Requests: map[Op]int{}},
	}
	s.missing.Store(opts.NoContainer)
	return s
}

// Start serves an empty container on a free port.
func Start(opts Options) (*Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(opts.Host, "127.0.0.1"), "0"))
	if err != nil {
		return nil, err
	}
	s := newServer(opts)
	// Clients that hang up are routine here, and not worth a log line.
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve), ErrorLog: log.New(io.Discard, "", 0)}
	web := &httptest.Server{Listener: listener, Config: s.http}
	if opts.TLS {
		web.StartTLS()
		s.client = web.Client().Transport.(*http.Transport)
	} else {
		web.Start()
	}
	s.web, s.url = web, web.URL+"/"+Account+"/"+Container
	return s, nil
}

// Disconnect drops every connection, with whatever it had yet to deliver, and goes on serving.
func (s *Server) Disconnect() { s.web.CloseClientConnections() }

// Close drops every connection and waits for the handlers to end.
func (s *Server) Close() {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.done)
	}
	s.mu.Unlock()
	_ = s.http.Close()
	s.active.Wait()
	s.client.CloseIdleConnections()
}

// URL returns the URL of a store under prefix, with a SAS that allows
// everything. With an empty prefix it is the container's SAS URL.
func (s *Server) URL(prefix string) string { return s.BareURL(prefix) + "?" + s.SAS("racwdlt") }

// ReadOnlyURL is like URL, with a SAS that allows only reading and listing.
func (s *Server) ReadOnlyURL(prefix string) string { return s.BareURL(prefix) + "?" + s.SAS("rl") }

// BareURL is like URL, without a SAS.
func (s *Server) BareURL(prefix string) string { return strings.TrimSuffix(s.url+"/"+prefix, "/") }

// Transport returns a transport that trusts the server's certificate.
func (s *Server) Transport() *http.Transport { return s.client }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Date", httpTime(s.opts.Now()))
	x := &exchange{server: s, w: w, r: r, query: r.URL.Query()}
	rest, _ := strings.CutPrefix(r.URL.Path, "/"+Account+"/")
	container, name, _ := strings.Cut(rest, "/")
	x.name, x.op = name, operation(r, x.query)
	x.begin()
	defer x.end()

	err := x.misbehave()
	if err == nil {
		err = s.authorize(x)
	}
	if err == nil && (container != Container || s.missing.Load() && x.op != CreateContainer) {
		err = &refusal{http.StatusNotFound, "ContainerNotFound"}
	}
	if err == nil {
		err = x.dispatch()
	}
	if err != nil {
		x.refuse(err)
	}
}
