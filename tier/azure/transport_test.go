package azure

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
)

// bodySpy notes whether a request's body was one that the store's own transport sends without a copy.
type bodySpy struct {
	http.RoundTripper
	seen atomic.Bool
}

func (s *bodySpy) RoundTrip(req *http.Request) (*http.Response, error) {
	if _, ok := req.Body.(*remote.Payload); ok {
		s.seen.Store(true)
	}
	return s.RoundTripper.RoundTrip(req)
}

func TestPartsReachTheTransportUnwrapped(t *testing.T) {
	fake := startFake(t, blobfake.Options{TLS: true})
	transport := remote.NewTransport(1, fake.Transport().TLSClientConfig)
	defer transport.CloseIdleConnections()
	spy := &bodySpy{RoundTripper: transport}
	s, data := openURL(t, fake.URL("run"), Options{Transport: spy}), noise(1, 1<<20)
	put(t, s, "a", data)
	wantContent(t, s, "a", data)
	if !spy.seen.Load() {
		t.Error("the SDK wrapped the body")
	}
}

// countingConn counts the bytes that are written to it.
type countingConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func TestAThrottledBlockIsNotSentUntilItIsWanted(t *testing.T) {
	var sent atomic.Int64
	transport := remote.NewTransport(1, nil)
	defer transport.CloseIdleConnections()
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingConn{conn, &sent}, err
	}
	s, fake := onFake(t, blobfake.Options{}, Options{Transport: transport})
	first(fake, 5, blobfake.Put, blobfake.Busy())
	data := noise(1, 200<<10)
	put(t, s, "a", data)
	if copies := sent.Load() / int64(len(data)); copies > 2 {
		t.Errorf("the block was sent %d times", copies)
	}
	wantContent(t, s, "a", data)
}
