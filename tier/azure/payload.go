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

// revoke waits for a write in progress. That ends when the transport drops the
// connection, as it does after an early reply or when the watchdog fires.
func (p *payload) revoke() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revoked = true
}

// use passes up to limit unread bytes to consume.
func (p *payload) use(limit int64, consume func([]byte) (int, error)) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	left := int64(len(p.data)) - p.off
	switch {
	case left <= 0:
		return 0, io.EOF
	case p.revoked:
		return 0, errRevoked
	}
	n, err := consume(p.data[p.off:][:min(limit, left)])
	p.off += int64(n)
	p.dog.feed()
	return n, err
}

func (p *payload) Read(b []byte) (int, error) {
	return p.use(int64(len(b)), func(data []byte) (int, error) { return copy(b, data), nil })
}

// sendTo writes the next n bytes to w, in steps small enough to show progress.
func (p *payload) sendTo(w io.Writer, n int64) (sent int64, err error) {
	const step = 256 << 10
	for sent < n && err == nil {
		var m int
		m, err = p.use(min(step, n-sent), w.Write)
		sent += int64(m)
	}
	return sent, err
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
