package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// secretField matches a secret in a URL, a connection string or a header.
var secretField = regexp.MustCompile(`(?i)((?:\bsig|%26sig|%3Fsig|AccountKey)(?:=|%3D)|\bBearer |\bSharedKey )[^&;\s"]+`)

// unauthenticated reports whether the service did not accept the secret itself, as when it has
// expired or was revoked. A secret that merely lacks a right is refused with another code.
func unauthenticated(f *remote.Failure) bool {
	return f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden && f.Code == "AuthenticationFailed"
}

// errNotBlobService is the failure for a reply that Azure would never give.
func errNotBlobService(why string) error {
	return &remote.Failure{Kind: tier.ErrUnusable, Detail: why + "; check that the URL leads to the Blob service, and any proxy on the way"}
}

func (s *store) classify(ctx context.Context, err error) *remote.Failure {
	// The SDK marks the token failures of a caller's own client as final.
	type final interface {
		error
		NonRetriable()
	}
	if e, ok := errors.AsType[signInError](err); ok {
		return s.classifySignIn(e)
	}
	if _, ok := errors.AsType[final](err); ok {
		return s.classifySignIn(newSignInError(err, false))
	}
	if re, ok := errors.AsType[*azcore.ResponseError](err); ok {
		f := s.classifyReply(re)
		if unauthenticated(f) {
			f.Passing = s.signer.discard(secretOf(ctx))
		}
		return f
	}
	return remote.Unanswered(err, s.auth.redact, "check the account's name, and that the URL has its whole host name")
}

func (s *store) classifySignIn(e signInError) *remote.Failure {
	f := &remote.Failure{Detail: "no token from " + s.auth.source + ": " + s.auth.redact(e.text)}
	switch {
	case e.passing:
		f.Passing = true
	case e.refused:
		f.Kind = tier.ErrDenied
	default:
		f.Kind = fault.ErrNoToken
	}
	return f
}

func (s *store) classifyReply(re *azcore.ResponseError) *remote.Failure {
	f := &remote.Failure{Status: re.StatusCode, Code: s.auth.redact(re.ErrorCode)}
	f.Detail = strings.TrimSpace(fmt.Sprintf("%d %.80s", f.Status, f.Code))
	is := func(codes ...string) bool { return slices.Contains(codes, f.Code) }
	f.Throttled = f.Status == http.StatusServiceUnavailable || f.Status == http.StatusTooManyRequests || is("OperationTimedOut")
	switch {
	case is("BlobNotFound", "PathNotFound"):
		f.Kind = tier.ErrNotFound
	case is("ContainerNotFound", "FilesystemNotFound", "ContainerBeingDeleted"):
		f.Kind = tier.ErrUnusable
		f.Detail += "; create the container with `cairn doctor --create STORE`, or with: " + s.createCommand()
	case is("BlobArchived", "BlobBeingRehydrated"):
		f.Kind = tier.ErrArchived
	case is("SnapshotsPresent", "BlobHasSnapshots") || strings.HasPrefix(f.Code, "BlobImmutable") || strings.HasPrefix(f.Code, "Lease"):
		f.Kind = tier.ErrProtected
	case f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden || is("InvalidAuthenticationInfo", "PublicAccessNotPermitted"):
		f.Kind = tier.ErrDenied
		f.Detail += "; tried " + s.auth.source + "; check its role or permissions, its expiry and the account's firewall"
	case f.Status == http.StatusNotFound, f.Status/100 == 3, f.Status == http.StatusNotImplemented:
		// A bare 404 may come from any web server. It must not be ErrNotFound, or a
		// wrong URL would look like a run with no checkpoints.
		f.Kind = tier.ErrUnusable
		f.Detail += "; check the URL and the credential"
	case unsupported(f.Code) || is("InvalidHeaderValue", "InvalidResourceName", "InvalidUri", "InvalidTag", "AccountRequiresHttps", "ContainerDisabled"):
		f.Kind = tier.ErrUnusable
		f.Detail += "; check the URL, and that the account supports the API version, the index tags, the encryption scope and the hot tier"
	case f.Status >= 500, f.Status == http.StatusRequestTimeout, f.Status == http.StatusTooManyRequests, is("Crc64Mismatch"):
		f.Passing = true
	}
	if re.RawResponse != nil {
		f.RetryAfter = remote.RetryAfter(re.RawResponse.Header)
	}
	return f
}

func unsupported(code string) bool {
	return strings.Contains(code, "Unsupported") || strings.Contains(code, "NotSupported") || strings.Contains(code, "NotYetSupported")
}

func (s *store) createCommand() string {
	account, name := "ACCOUNT", "CONTAINER"
	if u, err := url.Parse(s.containerURL()); err == nil {
		if e, rest, err := splitEndpoint(u.Scheme, u.Host, u.Path); err == nil {
			account, name = e.account, path.Base(rest)
		}
	}
	return "az storage container create --account-name " + account + " --name " + name
}
