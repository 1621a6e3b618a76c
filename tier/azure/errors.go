package azure

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/tier"
)

// secretField matches a secret in a URL, a connection string or a header.
var secretField = regexp.MustCompile(`(?i)((?:\bsig|%26sig|%3Fsig|AccountKey)(?:=|%3D)|\bBearer |\bSharedKey )[^&;\s"]+`)

// failure is a failed request. It holds only text and a sentinel, and does not wrap
// the error that it is made from. That error carries the signed URL, and may match
// io.EOF, which a reader would take for the end of the object.
type failure struct {
	what   string
	kind   error // a sentinel, or nil
	detail string

	status     int // 0 if the service did not answer
	code       string
	passing    bool // worth another attempt
	retryAfter time.Duration
	stalled    bool
}

func (f *failure) Error() string {
	if f.kind == nil {
		return f.what + ": " + f.detail
	}
	return f.what + ": " + f.kind.Error() + ": " + f.detail
}

func (f *failure) Unwrap() error { return f.kind }

func (f *failure) throttled() bool {
	return f.status == http.StatusServiceUnavailable || f.status == http.StatusTooManyRequests || f.code == "OperationTimedOut"
}

// unauthenticated reports whether the service did not accept the secret itself, as when it has
// expired or was revoked. A secret that merely lacks a right is refused with another code.
func (f *failure) unauthenticated() bool {
	return f.status == http.StatusUnauthorized || f.status == http.StatusForbidden && f.code == "AuthenticationFailed"
}

// replyOf returns the status and error code that the service gave, if any.
func replyOf(err error) (status int, code string) {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.status, f.code
	}
	return 0, ""
}

// withKind returns a failed request's error as another kind.
func withKind(err, kind error, advice string) error {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return err
	}
	g := *f
	g.kind = kind
	if advice != "" {
		g.detail += "; " + advice
	}
	return &g
}

// errNotBlobService is the failure for a reply that Azure would never give.
func errNotBlobService(why string) error {
	return &failure{kind: tier.ErrUnusable, detail: why + "; check that the URL leads to the Blob service, and any proxy on the way"}
}

func (s *store) classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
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
		return s.classifyReply(re)
	}
	if ue, ok := errors.AsType[*url.Error](err); ok {
		err = ue.Err
	}
	f := &failure{detail: s.auth.redact(err.Error()), passing: true}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		f.kind, f.passing = tier.ErrUnusable, false
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		f.detail += "; check the account's name, and that the URL has its whole host name"
	}
	return f
}

func (s *store) classifySignIn(e signInError) *failure {
	f := &failure{detail: "no token from " + s.auth.source + ": " + s.auth.redact(e.text)}
	switch {
	case e.passing:
		f.passing = true
	case e.refused:
		f.kind = tier.ErrDenied
	default:
		f.kind = fault.ErrNoToken
	}
	return f
}

func (s *store) classifyReply(re *azcore.ResponseError) *failure {
	f := &failure{status: re.StatusCode, code: s.auth.redact(re.ErrorCode)}
	f.detail = strings.TrimSpace(fmt.Sprintf("%d %.80s", f.status, f.code))
	is := func(codes ...string) bool { return slices.Contains(codes, f.code) }
	switch {
	case is("BlobNotFound", "PathNotFound"):
		f.kind = tier.ErrNotFound
	case is("ContainerNotFound", "FilesystemNotFound", "ContainerBeingDeleted"):
		f.kind = tier.ErrUnusable
		f.detail += "; create the container with `cairn doctor --create STORE`, or with: " + s.createCommand()
	case is("BlobArchived", "BlobBeingRehydrated"):
		f.kind = tier.ErrArchived
	case is("SnapshotsPresent", "BlobHasSnapshots") || strings.HasPrefix(f.code, "BlobImmutable") || strings.HasPrefix(f.code, "Lease"):
		f.kind = tier.ErrProtected
	case f.status == http.StatusUnauthorized || f.status == http.StatusForbidden || is("InvalidAuthenticationInfo", "PublicAccessNotPermitted"):
		f.kind = tier.ErrDenied
		f.detail += "; tried " + s.auth.source + "; check its role or permissions, its expiry and the account's firewall"
	case f.status == http.StatusNotFound, f.status/100 == 3, f.status == http.StatusNotImplemented:
		// A bare 404 may come from any web server. It must not be ErrNotFound, or a
		// wrong URL would look like a run with no checkpoints.
		f.kind = tier.ErrUnusable
		f.detail += "; check the URL and the credential"
	case unsupported(f.code) || is("InvalidHeaderValue", "InvalidResourceName", "InvalidUri", "InvalidTag", "AccountRequiresHttps", "ContainerDisabled"):
		f.kind = tier.ErrUnusable
		f.detail += "; check the URL, and that the account supports the API version, the index tags, the encryption scope and the hot tier"
	case f.status >= 500, f.status == http.StatusRequestTimeout, f.status == http.StatusTooManyRequests, is("Crc64Mismatch"):
		f.passing = true
	}
	if re.RawResponse != nil {
		if seconds, err := strconv.ParseUint(re.RawResponse.Header.Get("Retry-After"), 10, 16); err == nil {
			f.retryAfter = time.Duration(seconds) * time.Second
		}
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
