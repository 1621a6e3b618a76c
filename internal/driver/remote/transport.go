package remote

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// NewTransport keeps a connection for every request that may be in flight, and
// sets no ceiling, so that a small request never waits for a large one.
func NewTransport(concurrency int, config *tls.Config) *http.Transport {
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	return &http.Transport{
		Proxy:               exceptForMetadata(http.ProxyFromEnvironment),
		DialContext:         direct(dialer.DialContext),
		DialTLSContext:      direct(dialTLS(dialer, config)),
		TLSClientConfig:     config, // for connections through a proxy
		TLSHandshakeTimeout: dialer.Timeout,
		MaxIdleConnsPerHost: 4 * concurrency,
		IdleConnTimeout:     90 * time.Second,
		// An SDK may ask whether a large body is wanted before it sends it.
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true, // inflating an object would break ranges
	}
}

type proxyFunc = func(*http.Request) (*url.URL, error)

// exceptForMetadata keeps requests to a link-local address away from the proxy. A machine's identity
// gets its tokens from one, and a proxy would ask for those of its own machine.
func exceptForMetadata(proxy proxyFunc) proxyFunc {
	return func(req *http.Request) (*url.URL, error) {
		if ip, err := netip.ParseAddr(req.URL.Hostname()); err == nil && ip.IsLinkLocalUnicast() {
			return nil, nil
		}
		return proxy(req)
	}
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func direct(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return directConn{conn}, nil
	}
}

// directConn sends a payload straight from the caller's memory. Left alone, net/http
// copies each request's body through a new 32 KiB buffer, over TLS too. That takes little
// time, but beside a trainer's large heap the collector seldom runs, so those buffers
// pile up: 8 MiB for each GiB that is uploaded.
type directConn struct{ net.Conn }

func (c directConn) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		if p, ok := limited.R.(*Payload); ok {
			n, err := p.sendTo(c.Conn, limited.N)
			limited.N -= n
			return n, err
		}
	}
	return io.Copy(c.Conn, r)
}
