package azure

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// apiVersion is pinned because the SDK's default runs ahead of what some
// regions, and the emulator, accept.
const apiVersion = "2025-11-05"

func clientOptions(transport http.RoundTripper) *container.ClientOptions {
	var opts container.ClientOptions
	opts.Transport = sender{transport}
	opts.PerCallPolicies = []policy.Policy{pinVersion{}}
	opts.PerRetryPolicies = []policy.Policy{exposePayload{}}
	return &opts
}

type pinVersion struct{}

func (pinVersion) Do(req *policy.Request) (*http.Response, error) {
	// The SDK's key is in lower case, so Header.Set would add a second one.
	req.Raw().Header["x-ms-version"] = []string{apiVersion}
	return req.Next()
}

// exposePayload takes the SDK's wrapper off a payload, for directConn to find.
type exposePayload struct{}

func (exposePayload) Do(req *policy.Request) (*http.Response, error) {
	if p, ok := req.Body().(*payload); ok {
		req.Raw().Body = p
	}
	return req.Next()
}

// sender sends the SDK's requests. Unlike an http.Client it follows no redirects,
// which would take the credential elsewhere. It also tells the attempt's watchdog of
// progress in a reply's body, since the SDK reads some bodies by itself.
type sender struct{ transport http.RoundTripper }

func (s sender) Do(req *http.Request) (*http.Response, error) {
	resp, err := s.transport.RoundTrip(req)
	if dog := watchdogOf(req.Context()); err == nil && dog != nil {
		dog.feed()
		resp.Body = watchedBody{resp.Body, dog}
	}
	return resp, err
}

type watchedBody struct {
	io.ReadCloser
	dog *watchdog
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.dog.feed()
	}
	return n, err
}

// newTransport keeps a connection for every request that may be in flight, and
// sets no ceiling, so that a small request never waits for a large one.
func newTransport(concurrency int, config *tls.Config) *http.Transport {
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	return &http.Transport{
		Proxy:               exceptForMetadata(http.ProxyFromEnvironment),
		DialContext:         direct(dialer.DialContext),
		DialTLSContext:      direct(dialTLS(dialer, config)),
		TLSHandshakeTimeout: dialer.Timeout,
		MaxIdleConnsPerHost: 4 * concurrency,
		IdleConnTimeout:     90 * time.Second,
		// After it has been throttled, the SDK asks whether a block is wanted before it sends it.
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true, // inflating a blob would break ranges
	}
}

type proxyFunc = func(*http.Request) (*url.URL, error)

// exceptForMetadata keeps requests to a link-local address away from the proxy. Managed identity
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
		if p, ok := limited.R.(*payload); ok {
			n, err := p.sendTo(c.Conn, limited.N)
			limited.N -= n
			return n, err
		}
	}
	return io.Copy(c.Conn, r)
}
