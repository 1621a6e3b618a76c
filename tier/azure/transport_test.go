package azure

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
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
	transport := newTransport(1, nil)
	defer transport.CloseIdleConnections()
	transport.DialContext = direct(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingConn{conn, &sent}, err
	})
	s, fake := onFake(t, blobfake.Options{}, Options{Transport: transport})
	first(fake, 5, blobfake.Put, blobfake.Busy())
	data := noise(1, 200<<10)
	put(t, s, "a", data)
	if copies := sent.Load() / int64(len(data)); copies > 2 {
		t.Errorf("the block was sent %d times", copies)
	}
	wantContent(t, s, "a", data)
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
	fake := startFake(t, blobfake.Options{TLS: true})
	transport := newTransport(1, fake.Transport().TLSClientConfig)
	defer transport.CloseIdleConnections()
	s := openURL(t, fake.URL("run"), Options{Transport: transport})
	for _, records := range []int{1, 2, 4, 5, 16, 17} {
		for size := records*recordSize - 1; size <= records*recordSize+1; size++ {
			name, data := strconv.Itoa(size), noise(1, size)
			put(t, s, name, data)
			wantContent(t, s, name, data)
		}
	}
}

func TestAServerThatIsNotTrustedIsRefused(t *testing.T) {
	server, err := url.Parse(startFake(t, blobfake.Options{TLS: true}).URL("run"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = newTransport(1, nil).DialTLSContext(t.Context(), "tcp", server.Host)
	if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
		t.Errorf("got %v, want a certificate that fails", err)
	}
}
