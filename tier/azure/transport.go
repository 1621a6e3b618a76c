package azure

import (
	"io"
	"net"
	"net/http"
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
	return &opts
}

type pinVersion struct{}

func (pinVersion) Do(req *policy.Request) (*http.Response, error) {
	// The SDK's key is in lower case, so Header.Set would add a second one.
	req.Raw().Header["x-ms-version"] = []string{apiVersion}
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
// sets no ceiling, so that a small request never waits for a large one. It speaks
// only HTTP/1.1, because HTTP/2 would put all the requests on one connection.
func newTransport(concurrency int) *http.Transport {
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Protocols:           &protocols,
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: dialer.Timeout,
		MaxIdleConnsPerHost: 4 * concurrency,
		IdleConnTimeout:     90 * time.Second,
		DisableCompression:  true, // inflating a blob would break ranges
	}
}
