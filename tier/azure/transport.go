package azure

import (
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/internal/driver/remote"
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

// exposePayload takes the SDK's wrapper off a payload, for the transport to find.
type exposePayload struct{}

func (exposePayload) Do(req *policy.Request) (*http.Response, error) {
	if p, ok := req.Body().(*remote.Payload); ok {
		req.Raw().Body = p
	}
	return req.Next()
}

// sender sends the SDK's requests. Unlike an http.Client it follows no redirects,
// which would take the credential elsewhere.
type sender struct{ transport http.RoundTripper }

func (s sender) Do(req *http.Request) (*http.Response, error) {
	resp, err := s.transport.RoundTrip(req)
	if err == nil {
		remote.WatchReply(req.Context(), resp)
	}
	return resp, err
}
