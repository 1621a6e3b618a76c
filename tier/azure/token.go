package azure

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// tokens returns a renewer of a credential's access tokens.
func tokens(from azcore.TokenCredential) *renewer {
	// The SDK's credentials return the token that they have until five minutes before it expires.
	const margin = 5 * time.Minute
	return &renewer{fetch: func(ctx context.Context) (secret, error) {
		token, err := from.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		s := secret{value: token.Token, expires: token.ExpiresOn, renewAt: token.RefreshOn}
		if s.renewAt.IsZero() {
			s.renewAt = s.expires.Add(-margin)
		}
		return s, err
	}}
}

// defaultChain returns the default Entra ID chain of the cloud that e is in.
func defaultChain(e endpoint, transport http.RoundTripper) (azcore.TokenCredential, error) {
	var opts azidentity.DefaultAzureCredentialOptions
	opts.Transport = &http.Client{Transport: transport}
	switch e.cloud() {
	case chinaSuffix:
		opts.Cloud = cloud.AzureChina
	case usGovSuffix:
		opts.Cloud = cloud.AzureGovernment
	}
	return azidentity.NewDefaultAzureCredential(&opts)
}

// signInError is a failure to get a token or a SAS. It keeps only the text of its cause, since many
// requests share it, and some errors of the SDK change when they are printed.
type signInError struct {
	text    string
	refused bool // Asking again is of no use until somebody mends the cause.
	passing bool
}

func (e signInError) Error() string { return e.text }

// newSignInError classifies a failure. The SDK turns many causes into mere text, so a source
// that has worked before gets the benefit of the doubt.
func newSignInError(err error, workedBefore bool) signInError {
	_, ofTheNetwork := errors.AsType[*net.OpError](err)
	interrupted := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	refused := isRefusal(err)
	return signInError{err.Error(), refused, !refused && (workedBefore || ofTheNetwork || interrupted || issuerStatus(err) != 0)}
}

// isRefusal reports whether the source has answered, with a no or with nonsense. The metadata
// service answers 404 and 410 while it is being updated.
func isRefusal(err error) bool {
	if errors.Is(err, errNoSAS) || fault.IsCallback(err) {
		return true
	}
	switch status := issuerStatus(err); status {
	case http.StatusNotFound, http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests:
		return false
	default:
		return status/100 == 4
	}
}

// issuerStatus returns the HTTP status of a failed request for a secret, or 0 if it is not known.
func issuerStatus(err error) int {
	if failed, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && failed.RawResponse != nil {
		return failed.RawResponse.StatusCode
	}
	if failed, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return failed.StatusCode
	}
	return 0
}
