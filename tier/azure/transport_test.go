package azure

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
)

// spyConn notes whether it was asked to write up to a given byte in memory.
type spyConn struct {
	net.Conn
	last *byte
	seen *atomic.Bool
}

func (c spyConn) Write(p []byte) (int, error) {
	if len(p) > 0 && &p[len(p)-1] == c.last {
		c.seen.Store(true)
	}
	return c.Conn.Write(p)
}

func TestPartsAreSentWithoutACopy(t *testing.T) {
	for _, secure := range []bool{false, true} {
		fake := startFake(t, blobfake.Options{TLS: secure})
		transport := newTransport(1, fake.Transport().TLSClientConfig)
		defer transport.CloseIdleConnections()
		data := noise(1, 1<<20)
		var seen atomic.Bool
		for _, dial := range []*dialFunc{&transport.DialContext, &transport.DialTLSContext} {
			plain := *dial
			*dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := plain(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return directConn{spyConn{conn.(directConn).Conn, &data[len(data)-1], &seen}}, nil
			}
		}
		s := openURL(t, fake.URL("run"), Options{Transport: transport})
		put(t, s, "a", data)
		wantContent(t, s, "a", data)
		if !seen.Load() {
			t.Errorf("TLS %v: the connection was handed a copy", secure)
		}
	}
}
