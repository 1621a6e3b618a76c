package blobfake

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// exchange is one request being served.
type exchange struct {
	server *Server
	w      http.ResponseWriter
	r      *http.Request
	query  url.Values
	op     Op
	name   string

	fault   Fault
	link    Link
	due     time.Time // when the connection will have carried the bytes so far, at its rate
	moved   int64
	replied bool
	held    []*block // kept from reuse until the exchange ends
}

// refusal is an error reply.
type refusal struct {
	status int
	code   string
}

func notFound() *refusal { return &refusal{http.StatusNotFound, "BlobNotFound"} }

// begin counts the request and picks its fault.
func (x *exchange) begin() {
	s := x.server
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		x.hangUp()
	}
	s.active.Add(1)
	s.serving++
	s.stats.Requests[x.op]++
	x.link = s.link
	inject := s.inject
	req := Request{Op: x.op, Name: x.name, Header: x.r.Header, Nth: s.stats.Requests[x.op], Active: s.serving}
	s.mu.Unlock()
	if inject != nil {
		x.fault = inject(req)
	}
}

func (x *exchange) end() {
	s := x.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pool.release(x.held...)
	s.serving--
	s.active.Done()
}

func (x *exchange) dispatch() *refusal {
	switch x.op {
	case Get, Head:
		return x.get()
	case Put:
		return x.put()
	case Delete:
		return x.locked(http.StatusAccepted, x.delete)
	case Stage, StageFromURL:
		return x.stage()
	case Commit:
		return x.commit()
	case GetBlockList:
		return x.blockList()
	case SetTier:
		return x.locked(http.StatusOK, x.setTier)
	case List:
		return x.list()
	case GetContainer:
		x.reply(http.StatusOK)
		return nil
	case CreateContainer:
		return x.createContainer()
	}
	return &refusal{http.StatusNotImplemented, "NotImplemented"}
}

func (x *exchange) createContainer() *refusal {
	wasMissing := x.server.missing.Swap(false)
	if !wasMissing {
		return &refusal{http.StatusConflict, "ContainerAlreadyExists"}
	}
	x.reply(http.StatusCreated)
	return nil
}

// locked applies change under the server's lock, and replies if it succeeds.
func (x *exchange) locked(status int, change func() *refusal) *refusal {
	x.server.mu.Lock()
	err := change()
	x.server.mu.Unlock()
	if err == nil {
		x.reply(status)
	}
	return err
}

func (x *exchange) reply(status int) {
	if x.fault.LoseReply {
		x.hangUp()
	}
	x.w.WriteHeader(status)
	x.replied = true
}

func (x *exchange) replyXML(status int, body []byte) {
	body = append([]byte(xml.Header), body...)
	x.w.Header().Set("Content-Type", "application/xml")
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.reply(status)
	x.send(body, nil)
}

func (x *exchange) refuse(err *refusal) {
	x.w.Header().Set("x-ms-error-code", err.code)
	if err.status == http.StatusNotModified || x.op == Head {
		x.reply(err.status)
		return
	}
	// The message echoes the signed URL, as the real service's may, so that tests can
	// show that the client keeps it out of its errors.
	x.replyXML(err.status, fmt.Appendf(nil, "<Error><Code>%s</Code><Message>%s</Message></Error>", err.code, escape(x.r.URL.String())))
}

func (x *exchange) flush() {
	if x.replied {
		_ = http.NewResponseController(x.w).Flush()
	}
}

// hangUp drops the connection, and does not return.
func (x *exchange) hangUp() { panic(http.ErrAbortHandler) }

func (x *exchange) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-x.r.Context().Done():
		x.hangUp()
	case <-x.server.done:
		x.hangUp()
	}
}
