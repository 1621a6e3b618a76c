package s3server

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Op is a kind of request.
type Op string

// The kinds of request that Cairn makes.
const (
	Get         Op = "get"
	Head        Op = "head"
	Put         Op = "put"
	List        Op = "list"
	Delete      Op = "delete"
	Begin       Op = "begin"
	Part        Op = "part"
	Complete    Op = "complete"
	Abort       Op = "abort"
	ListUploads Op = "list-uploads"
	ListParts   Op = "list-parts"
)

func opOf(r *http.Request) Op {
	words := []string{r.Method}
	for _, parameter := range []string{"uploadId", "uploads", "list-type", "delete"} {
		if r.URL.Query().Has(parameter) {
			words = append(words, parameter)
		}
	}
	return map[string]Op{
		"GET": Get, "HEAD": Head, "PUT": Put, "GET list-type": List, "POST delete": Delete, "POST uploads": Begin, "PUT uploadId": Part,
		"POST uploadId": Complete, "DELETE uploadId": Abort, "GET uploads": ListUploads, "GET uploadId": ListParts,
	}[strings.Join(words, " ")]
}

// Exchange is one request on its way through a [Proxy]. A fault may change it before forwarding it.
type Exchange struct {
	*http.Request
	Op   Op
	Data []byte // the request's body

	proxy *Proxy
}

// Reply is what a client gets.
type Reply struct {
	Status int
	Header http.Header
	Data   []byte
	CutAt  int // If it is not zero, the connection breaks after so many bytes of Data.
}

// Error returns a reply with an error of S3's. The status may be 200.
func Error(status int, code string) *Reply {
	return &Reply{Status: status, Header: http.Header{}, Data: fmt.Appendf(nil, "<Error><Code>%s</Code><Message>injected</Message></Error>", code)}
}

// Fault answers a request. A nil reply breaks the connection.
type Fault func(*Exchange) *Reply

// Proxy stands before a server, and lets a test change what passes. It signs each request anew,
// and so takes any credentials.
type Proxy struct {
	Endpoint  string
	server    *Server
	transport *http.Transport

	mu     sync.Mutex
	fault  Fault
	counts map[Op]int
}

// Proxy starts one, which runs until the test ends.
func (s *Server) Proxy(t testing.TB) *Proxy {
	p := &Proxy{server: s, transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	p.Inject((*Exchange).Forward)
	front := httptest.NewServer(p)
	t.Cleanup(front.Close)
	p.Endpoint = front.URL
	return p
}

// Config is like [Server.Config], for requests through the proxy.
func (p *Proxy) Config() *aws.Config {
	cfg := p.server.Config()
	cfg.BaseEndpoint = new(p.Endpoint)
	return cfg
}

// Inject has fault answer every request from now on, and starts the counts again.
func (p *Proxy) Inject(fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault, p.counts = fault, map[Op]int{}
}

// InjectFirst has fault answer the next n requests of one kind, and forwards all others.
func (p *Proxy) InjectFirst(n int, op Op, fault Fault) {
	var mu sync.Mutex
	p.Inject(func(x *Exchange) *Reply {
		mu.Lock()
		hit := x.Op == op && n > 0
		if hit {
			n--
		}
		mu.Unlock()
		if hit {
			return fault(x)
		}
		return x.Forward()
	})
}

// Count returns how many requests of a kind have come since the last injection.
func (p *Proxy) Count(op Op) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[op]
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	x := &Exchange{Request: r, Op: opOf(r), Data: data, proxy: p}
	p.mu.Lock()
	fault := p.fault
	p.counts[x.Op]++
	p.mu.Unlock()

	reply := fault(x)
	if reply == nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header)
	if r.Method != http.MethodHead {
		w.Header().Set("Content-Length", fmt.Sprint(len(reply.Data)))
	}
	w.WriteHeader(reply.Status)
	if reply.CutAt > 0 {
		reply.Data = reply.Data[:reply.CutAt] // The server closes a connection whose reply is short.
	}
	_, _ = w.Write(reply.Data)
}

// Forward sends the request to the server and returns its reply, or nil if there is none.
func (x *Exchange) Forward() *Reply {
	const unsigned = "UNSIGNED-PAYLOAD"
	server := x.proxy.server
	req, err := http.NewRequestWithContext(x.Context(), x.Method, server.Endpoint+x.URL.RequestURI(), bytes.NewReader(x.Data))
	if err != nil {
		return nil
	}
	for name, values := range x.Header {
		if strings.HasPrefix(name, "X-Amz-") || strings.HasPrefix(name, "If-") || name == "Range" || name == "Content-Md5" {
			req.Header[name] = values
		}
	}
	req.Header.Del("X-Amz-Security-Token")
	req.Header.Set("X-Amz-Content-Sha256", unsigned)
	keys := aws.Credentials{AccessKeyID: server.KeyID, SecretAccessKey: server.Secret}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(x.Context(), keys, req, unsigned, "s3", Region, time.Now()); err != nil {
		return nil
	}
	resp, err := x.proxy.transport.RoundTrip(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close() //nolint:errcheck // only read from
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil
	}
	return &Reply{Status: resp.StatusCode, Header: resp.Header, Data: data}
}

// LoseReply is a fault: the request lands, and the connection breaks before its reply.
func LoseReply(x *Exchange) *Reply {
	x.Forward()
	return nil
}

// Refuse returns a fault that answers with an error, and does not forward the request.
func Refuse(status int, code string) Fault {
	return func(*Exchange) *Reply { return Error(status, code) }
}
