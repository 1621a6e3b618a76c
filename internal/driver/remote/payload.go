package remote

import (
	"context"
	"errors"
	"io"
	"sync"
)

var errRevoked = errors.New("request body used after the request ended")

// Payload is the body of one attempt at a request. It uses the caller's buffers until
// revoke. That is needed because a transport may go on reading a body after the reply
// has come, when the caller may already be reusing them.
//
// The transport of [NewTransport] sends a Payload without a copy, if no SDK has wrapped it.
type Payload struct {
	dog  *watchdog
	size int64

	mu      sync.Mutex // held while pieces are in use
	pieces  [][]byte
	off     int64
	revoked bool
}

// WithPayload runs send with the pieces, end to end, as a request body. Once it returns, nothing
// reads them any more. The context must be that of an attempt.
func WithPayload(ctx context.Context, send func(*Payload) error, pieces ...[]byte) error {
	p := &Payload{dog: watchdogOf(ctx), pieces: pieces}
	for _, piece := range pieces {
		p.size += int64(len(piece))
	}
	defer p.revoke()
	return send(p)
}

// revoke waits for a write in progress. That ends when the transport drops the
// connection, as it does after an early reply or when the watchdog fires.
func (p *Payload) revoke() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revoked = true
}

// use passes up to limit unread bytes to consume.
func (p *Payload) use(limit int64, consume func([]byte) (int, error)) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.off >= p.size:
		return 0, io.EOF
	case p.revoked:
		return 0, errRevoked
	}
	pieces, skip := p.pieces, p.off
	for skip >= int64(len(pieces[0])) {
		pieces, skip = pieces[1:], skip-int64(len(pieces[0]))
	}
	rest := pieces[0][skip:]
	n, err := consume(rest[:min(limit, int64(len(rest)))])
	p.off += int64(n)
	p.dog.feed()
	return n, err
}

func (p *Payload) Read(b []byte) (int, error) {
	return p.use(int64(len(b)), func(data []byte) (int, error) { return copy(b, data), nil })
}

// sendTo writes the next n bytes to w, in steps small enough to show progress.
func (p *Payload) sendTo(w io.Writer, n int64) (sent int64, err error) {
	const step = 256 << 10
	for sent < n && err == nil {
		var m int
		m, err = p.use(min(step, n-sent), w.Write)
		sent += int64(m)
	}
	return sent, err
}

// Seek implements [io.Seeker].
func (p *Payload) Seek(off int64, whence int) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch whence {
	case io.SeekCurrent:
		off += p.off
	case io.SeekEnd:
		off += p.size
	}
	if off < 0 {
		return 0, errors.New("seek before the start of a request body")
	}
	p.off = off
	return off, nil
}

// Close does nothing.
func (p *Payload) Close() error { return nil }
