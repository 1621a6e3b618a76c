// Package memnet is a network of [peer.Port] values in memory, whose traffic a test can delay,
// break or garble. It opens no socket, so it works inside testing/synctest.
package memnet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/data/peer"
)

// ErrRefused is the error of a request to a port that has closed, or does not know the caller.
var ErrRefused = errors.New("connection refused")

// Network is a set of ports. The zero value is ready.
type Network struct {
	ports sync.Map // by address
	count atomic.Int64
	hook  atomic.Pointer[Hook]
}

// Traffic is a request, or one piece of its reply.
type Traffic struct {
	Caller, Callee any    // the owners of the two ports
	Name           string // of the request
	Reply          []byte // nil for the request itself; a hook may change its bytes
}

// Hook sees all traffic before it arrives. An error breaks the request.
type Hook func(context.Context, Traffic) error

// Intercept replaces the hook. Nil removes it.
func (n *Network) Intercept(hook Hook) { n.hook.Store(&hook) }

func (n *Network) carry(ctx context.Context, t Traffic) error {
	if hook := n.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(ctx, t)
	}
	return nil
}

// Listen returns a new port. Owner is what hooks know it by.
func (n *Network) Listen(owner any) peer.Port {
	p := &port{net: n, owner: owner, addr: fmt.Sprint("port-", n.count.Add(1)), serving: make(chan struct{})}
	p.open, p.close = context.WithCancel(context.Background())
	n.ports.Store(p.addr, p)
	return p
}

type port struct {
	net   *Network
	owner any
	addr  string

	serving chan struct{} // closed once the next two are set
	members []peer.Contact
	handle  peer.Handler

	mu       sync.Mutex
	open     context.Context
	close    context.CancelFunc
	handlers sync.WaitGroup
}

func (p *port) Address() (addr, key string) { return p.addr, "key of " + p.addr }

func (p *port) Serve(members []peer.Contact, handle peer.Handler) {
	p.members, p.handle = members, handle
	close(p.serving)
}

func (p *port) Close() {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.handlers.Wait()
}

func (p *port) RoundTrip(rank int, req *http.Request) (*http.Response, error) {
	found, _ := p.net.ports.Load(p.members[rank].Addr)
	callee, ctx := found.(*port), req.Context()
	traffic := Traffic{Caller: p.owner, Callee: callee.owner, Name: strings.TrimPrefix(req.URL.Path, "/")}
	if err := p.net.carry(ctx, traffic); err != nil {
		return nil, err
	}
	select {
	case <-callee.serving:
	case <-callee.open.Done():
		return nil, ErrRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	body, pipe := io.Pipe()
	w := &writer{net: p.net, traffic: traffic, pipe: pipe, header: http.Header{}, status: make(chan int, 1)}
	if err := callee.answer(w, req, slices.IndexFunc(callee.members, func(m peer.Contact) bool { return m.Addr == p.addr })); err != nil {
		return nil, err
	}
	select {
	case status := <-w.status:
		return &http.Response{StatusCode: status, Body: body}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// answer starts to handle a request. The reply breaks off if the caller gives up or the port closes.
func (p *port) answer(w *writer, req *http.Request, caller int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil || caller < 0 {
		return ErrRefused
	}
	ctx, cancel := context.WithCancel(req.Context())
	w.ctx = ctx
	unbind := context.AfterFunc(p.open, cancel)
	context.AfterFunc(ctx, func() { w.pipe.CloseWithError(io.ErrUnexpectedEOF) })
	p.handlers.Go(func() {
		defer cancel()
		defer unbind()
		p.handle(w, req.WithContext(ctx), caller)
		w.WriteHeader(http.StatusOK)
		w.pipe.CloseWithError(ctx.Err())
	})
	return nil
}

// writer is the callee's end of a reply.
type writer struct {
	ctx     context.Context
	net     *Network
	traffic Traffic
	pipe    *io.PipeWriter
	header  http.Header
	status  chan int
	once    sync.Once
}

func (w *writer) Header() http.Header    { return w.header }
func (w *writer) WriteHeader(status int) { w.once.Do(func() { w.status <- status }) }
func (w *writer) Flush()                 {}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if len(p) == 0 {
		return 0, nil
	}
	traffic := w.traffic
	traffic.Reply = bytes.Clone(p)
	if err := w.net.carry(w.ctx, traffic); err != nil {
		w.pipe.CloseWithError(err)
		return 0, err
	}
	return w.pipe.Write(traffic.Reply)
}
