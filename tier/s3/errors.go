package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// secretField matches a signature or a token in a request that a server or a proxy has quoted, and
// the output of a credential_process, which the SDK quotes if it cannot parse it.
var secretField = regexp.MustCompile(`(?i)((?:Signature|Security-Token)(?:=|%3D|: ?))[^&,\s"]+|(of process output: )(?s:.*)`)

// redact removes secrets from text that came from elsewhere.
func redact(text string, keys aws.Credentials) string {
	const shortest = 8 // Anything shorter is no secret, and would match words.
	for _, secret := range []string{keys.SecretAccessKey, keys.SessionToken} {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "REDACTED")
		}
	}
	return secretField.ReplaceAllString(text, "${1}${2}REDACTED")
}

const checkEndpointAdvice = "check that the endpoint leads to an S3 server, and any proxy on the way"

// errNotS3 is the failure for a reply that S3 would never give.
func errNotS3(why string) error {
	return &remote.Failure{Kind: tier.ErrUnusable, Detail: why + "; " + checkEndpointAdvice}
}

func (s *store) classify(ctx context.Context, err error) *remote.Failure {
	with := signingOf(ctx)
	reply, sent := errors.AsType[*smithyhttp.ResponseError](err)
	if sent && reply.HTTPStatusCode() >= 300 && !brokeOff(reply) {
		f := classifyReply(reply, with)
		s.followRegion(f, reply.Response.Header, with)
		s.renewIfExpired(f, with)
		return f
	}
	operation, fromSDK := errors.AsType[*smithy.OperationError](err)
	switch {
	case sent:
		err = reply.Err
	case fromSDK && !brokeOff(err): // The SDK could not even make the request.
		return &remote.Failure{Kind: tier.ErrUnusable, Detail: redact(operation.Err.Error(), with.keys)}
	}
	if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		err = unsent.Err
	}
	f := remote.Unanswered(err, func(text string) string { return redact(text, with.keys) }, "check the endpoint and the region")
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		f.Detail += "; if the server has its own certificate authority, put its certificate in a file and name that in AWS_CA_BUNDLE"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		f.Kind, f.Detail = tier.ErrUnusable, f.Detail+"; the endpoint may need http:// in place of https://"
		f.Passing = false
	}
	return f
}

// brokeOff reports whether an exchange was cut short. The SDK then does not know a reply's code.
func brokeOff(err error) bool {
	_, onTheWay := errors.AsType[net.Error](err)
	return onTheWay || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled)
}

// classifyReply goes by the code first, since an error that comes inside a 200 has the status 500.
func classifyReply(reply *smithyhttp.ResponseError, with signing) *remote.Failure {
	f := &remote.Failure{Status: reply.HTTPStatusCode(), RetryAfter: remote.RetryAfter(reply.Response.Header)}
	var message string
	if told, ok := errors.AsType[smithy.APIError](reply); ok {
		f.Code, message = redact(told.ErrorCode(), with.keys), redact(told.ErrorMessage(), with.keys)
	}
	f.Detail = strings.TrimSpace(fmt.Sprintf("%d %.80s", f.Status, f.Code))
	if message != "" && message != http.StatusText(f.Status) {
		f.Detail += fmt.Sprintf(" (%.300s)", message)
	}
	is := func(codes ...string) bool { return slices.Contains(codes, f.Code) }
	code, fromKMS := strings.CutPrefix(f.Code, "KMS.")
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	switch {
	case is("NoSuchKey"):
		f.Kind, f.Detail = tier.ErrNotFound, "404 NoSuchKey"
	case is("NoSuchBucket", "InvalidBucketName"):
		f.Kind = tier.ErrUnusable
		f.Detail += "; check its name and the endpoint, or create it with `cairn doctor --create STORE`"
	case is("AuthorizationHeaderMalformed", "PermanentRedirect"):
		f.Kind = tier.ErrUnusable
		f.Detail += "; set the bucket's region in AWS_REGION, or with ?region= in the URL"
	case is("PreconditionFailed"):
		f.Status = http.StatusPreconditionFailed
	case is("NoSuchUpload", "InvalidPart"), f.Status == http.StatusPreconditionFailed:
	case is("InvalidObjectState"):
		f.Kind = tier.ErrArchived
		f.Detail += "; restore it with `aws s3api restore-object`"
	case is("QuotaExceeded", "XMinioAdminBucketQuotaExceeded"), f.Status == http.StatusInsufficientStorage:
		f.Kind = tier.ErrNoSpace
	case is("RequestTimeTooSkewed"):
		f.Kind = tier.ErrDenied
		f.Detail += "; set this machine's clock"
	case throttled, f.Status == http.StatusServiceUnavailable, f.Status == http.StatusTooManyRequests:
		f.Passing, f.Throttled = true, true
	case isExpired(f, with), is("InvalidToken", "AccessDenied"), f.Status == http.StatusUnauthorized, f.Status == http.StatusForbidden,
		fromKMS && f.Status < 500:
		f.Kind = tier.ErrDenied
		f.Detail += "; " + tried(with.keys) + "; check that they are for this server and have not expired, and what their policy and the bucket's allow"
	case f.Status == http.StatusNotImplemented, is("InvalidRequest", "InvalidRequestParameter", "InvalidArgument"):
		f.Kind = tier.ErrUnusable
		f.Detail += "; the server may be too old, since Cairn needs conditional writes and CRC64NVME checksums"
	case is("RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentChecksumMismatch", "ConditionalRequestConflict", "OperationAborted"),
		f.Status >= 500, f.Status == http.StatusRequestTimeout:
		f.Passing = true
	case f.Status != http.StatusConflict:
		// A bare 404 may come from any web server. It must not be ErrNotFound, or a
		// wrong endpoint would look like a run with no checkpoints.
		f.Kind = tier.ErrUnusable
		f.Detail += "; " + checkEndpointAdvice
	}
	return f
}

func tried(keys aws.Credentials) string {
	switch {
	case !keys.HasKeys():
		return "the request had no credentials"
	case keys.Source != config.CredentialsSourceName:
		return "tried the credentials from " + cmp.Or(keys.Source, "the caller's provider")
	case keys.SessionToken != "":
		return "tried the credentials in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
	}
	return "tried the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
}

// followRegion has a request repeated in the bucket's region, if it was refused for being in another.
func (s *store) followRegion(f *remote.Failure, reply http.Header, with signing) {
	region := reply.Get("X-Amz-Bucket-Region")
	if region != "" && region != with.region && (f.Status == http.StatusMovedPermanently || f.Status == http.StatusBadRequest) {
		s.region.Store(&region)
		f.Passing = true
	}
}

// isExpired reports whether the server says that a session token has expired. The reply to a HEAD
// has no body, and says that with a bare 400.
func isExpired(f *remote.Failure, with signing) bool {
	return f.Code == "ExpiredToken" || f.Code == "TokenRefreshRequired" || f.Code == "BadRequest" && with.keys.SessionToken != ""
}

// renewIfExpired has a request repeated with fresh credentials, if theirs have expired and their
// source renews them.
func (s *store) renewIfExpired(f *remote.Failure, with signing) {
	if cache, ok := s.client.Options().Credentials.(*aws.CredentialsCache); ok && isExpired(f, with) && with.keys.CanExpire {
		cache.Invalidate()
		f.Passing = true
	}
}
