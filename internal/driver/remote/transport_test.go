package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

// echo starts a server that sends each request's body back, and returns a transport that trusts it.
func echo(t *testing.T, secure bool) (*httptest.Server, *http.Transport) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	if secure {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	transport := NewTransport(1, server.Client().Transport.(*http.Transport).TLSClientConfig)
	t.Cleanup(transport.CloseIdleConnections)
	return server, transport
}

// wantEcho sends the pieces as one payload, and checks what arrived.
func wantEcho(t *testing.T, server *httptest.Server, transport *http.Transport, pieces ...[]byte) {
	t.Helper()
	ctx := watch(t.Context(), func() time.Duration { return time.Minute })
	defer watchdogOf(ctx).stop()
	var got []byte
	err := WithPayload(ctx, func(body *Payload) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPut, server.URL, body)
		if err != nil {
			return err
		}
		req.ContentLength = body.size
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		got, err = io.ReadAll(resp.Body)
		return errors.Join(err, resp.Body.Close())
	}, pieces...)
	if want := bytes.Join(pieces, nil); err != nil || !bytes.Equal(got, want) {
		t.Errorf("sent %d bytes, and got %d others and %v", len(want), len(got), err)
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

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

func TestAPayloadIsSentWithoutACopy(t *testing.T) {
	for _, secure := range []bool{false, true} {
		server, transport := echo(t, secure)
		data := noise(1 << 20)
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
		wantEcho(t, server, transport, nil, data[:7], nil, data[7:])
		if !seen.Load() {
			t.Errorf("TLS %v: the connection was handed a copy", secure)
		}
	}
}

func TestTheMetadataServiceIsNeverReachedThroughAProxy(t *testing.T) {
	choose := exceptForMetadata(http.ProxyURL(&url.URL{Host: "proxy"}))
	for host, proxied := range map[string]bool{"169.254.169.254": false, "login.microsoftonline.com": true, "10.0.0.1:443": true} {
		if proxy, err := choose(&http.Request{URL: &url.URL{Host: host}}); err != nil || (proxy != nil) != proxied {
			t.Errorf("%s goes through %v, %v", host, proxy, err)
		}
	}
}

func TestBodiesOfEverySizeAroundARecordCrossTLS(t *testing.T) {
	server, transport := echo(t, true)
	for _, records := range []int{1, 2, 4, 5, 16, 17} {
		for size := records*recordSize - 1; size <= records*recordSize+1; size++ {
			wantEcho(t, server, transport, noise(size))
		}
	}
}

func TestAServerThatIsNotTrustedIsRefused(t *testing.T) {
	server, _ := echo(t, true)
	_, err := NewTransport(1, nil).DialTLSContext(t.Context(), "tcp", server.Listener.Addr().String())
	if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
		t.Errorf("got %v, want a certificate that fails", err)
	}
}
