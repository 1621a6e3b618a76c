package azure

import (
	"context"
	"errors"
	"io"
	"sync"
)

var errRevoked = errors.New("request body used after the request ended")

// payload is the body of one attempt at a request. It uses the caller's buffer until
// revoke. That is needed because a transport may go on reading a body after the reply
// has come, when the caller may already be reusing the buffer.
type payload struct {
	dog *watchdog

	mu      sync.Mutex // held while data is in use
	data    []byte
	off     int64
	revoked bool
}

// withPayload runs send with data as a request body. Once it returns, nothing reads
// data any more. The context must be that of an attempt.
func withPayload(ctx context.Context, data []byte, send func(io.ReadSeekCloser) error) error {
	p := &payload{dog: watchdogOf(ctx), data: data}
	defer p.revoke()
	return send(p)
}

// revoke waits for a Read in progress, and keeps every later one away from data.
func (p *payload) revoke() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revoked = true
}

// Read feeds the watchdog, since the transport asks for more only when it has sent
// what it had.
func (p *payload) Read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.off >= int64(len(p.data)):
		return 0, io.EOF
	case p.revoked:
		return 0, errRevoked
	}
	n := copy(b, p.data[p.off:])
	p.off += int64(n)
	p.dog.feed()
	return n, nil
}

func (p *payload) Seek(off int64, whence int) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch whence {
	case io.SeekCurrent:
		off += p.off
	case io.SeekEnd:
		off += int64(len(p.data))
	}
	if off < 0 {
		return 0, errors.New("seek before the start of a request body")
	}
	p.off = off
	return off, nil
}

func (p *payload) Close() error { return nil }
