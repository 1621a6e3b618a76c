package peer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

const (
	// stallLimit is how long a peer may send nothing before it is given up on. A handler that
	// has to wait for longer than [Patience] must send something meanwhile.
	stallLimit = 10 * time.Second
	// Patience is how long a handler may keep its caller waiting.
	Patience = stallLimit / 2
	// bulkRequests is how many calls to Stream one rank has open to another.
	bulkRequests = 8
)

// ErrStalled means that a peer has sent nothing for too long.
var ErrStalled = fmt.Errorf("it has sent nothing for %s", stallLimit)

// ErrAbsent means that a peer does not have what it was asked for.
var ErrAbsent = errors.New("it has no such shard")

// link is what a rank knows of one peer.
type link struct {
	slots     chan struct{}             // has an element for each call to Stream that is open
	stalledAt atomic.Pointer[time.Time] // when the peer last stalled
}

func (m *Mesh) linkTo(rank int) *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[rank] == nil {
		m.links[rank] = &link{slots: make(chan struct{}, bulkRequests)}
	}
	return m.links[rank]
}

// Ask sends a small request to a rank, and decodes its JSON answer unless answer is nil.
func (m *Mesh) Ask(ctx context.Context, rank int, name string, query, answer any) error {
	body, err := m.send(ctx, rank, name, query, func(bool) {})
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(body, limit.Message))
	err = errors.Join(err, body.Close())
	if err == nil && answer != nil {
		err = json.Unmarshal(data, answer)
	}
	return err
}

// Stream sends a request for bulk bytes to a rank. The caller must close the reply. For a
// while after a rank has stalled, Stream fails at once, so that the stall is waited out only once.
func (m *Mesh) Stream(ctx context.Context, rank int, name string, query any) (io.ReadCloser, error) {
	l := m.linkTo(rank)
	select {
	case l.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if at := l.stalledAt.Load(); at != nil && time.Since(*at) < 2*stallLimit {
		<-l.slots
		return nil, ErrStalled
	}
	return m.send(ctx, rank, name, query, func(stalled bool) {
		if stalled {
			l.stalledAt.Store(new(time.Now()))
		}
		<-l.slots
	})
}

// send makes a request, and calls done once it has failed or its reply has been closed. Its
// errors match none of package fault's, since what a peer says is no evidence about a save.
func (m *Mesh) send(ctx context.Context, rank int, name string, query any, done func(stalled bool)) (io.ReadCloser, error) {
	b := &watchedBody{done: done}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	b.watchdog = time.AfterFunc(stallLimit, func() { b.cancel(ErrStalled) })
	resp, err := m.roundTrip(b.ctx, rank, name, query) //nolint:bodyclose // b closes it.
	b.watchdog.Stop()
	if err != nil {
		err = cmp.Or(context.Cause(b.ctx), err)
		return nil, errors.Join(err, b.Close())
	}
	b.body = resp.Body
	if resp.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(b, 500)) // The status says enough by itself.
		err = fmt.Errorf("it answers %d %q", resp.StatusCode, strings.TrimSpace(string(why)))
		if resp.StatusCode == http.StatusNotFound {
			err = fmt.Errorf("%w: %w", ErrAbsent, err)
		}
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (m *Mesh) roundTrip(ctx context.Context, rank int, name string, query any) (*http.Response, error) {
	body, err := json.Marshal(query)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "/"+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header["Idempotency-Key"] = nil // This has net/http send it again if an idle connection has died.
	return m.port.RoundTrip(rank, req)
}

// watchedBody is a reply that fails if a Read has to wait for too long.
type watchedBody struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	body     io.ReadCloser // nil if the request has failed
	done     func(stalled bool)
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(stallLimit)
	n, err := b.body.Read(p)
	b.watchdog.Stop()
	if err != nil {
		err = cmp.Or(context.Cause(b.ctx), err)
	}
	return n, err
}

func (b *watchedBody) Close() (err error) {
	if b.body != nil {
		// A connection is used again only if its reply has been read to the end.
		_, _ = io.CopyN(io.Discard, b, 1)
		err = b.body.Close()
	}
	b.done(errors.Is(context.Cause(b.ctx), ErrStalled))
	b.cancel(nil)
	return err
}
