package remote

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cairnckpt/cairn/tier"
)

// Failure is a failed request. It holds only text and a sentinel, and does not wrap
// the error that it is made from. That error carries the signed request, and may match
// io.EOF, which a reader would take for the end of the object.
type Failure struct {
	Kind   error // a sentinel, or nil
	Detail string

	Status     int // 0 if the service did not answer
	Code       string
	Passing    bool // worth another attempt
	Throttled  bool // The service wants fewer requests.
	RetryAfter time.Duration

	what    string
	stalled bool
}

func (f *Failure) Error() string {
	if f.Kind == nil {
		return f.what + ": " + f.Detail
	}
	return f.what + ": " + f.Kind.Error() + ": " + f.Detail
}

func (f *Failure) Unwrap() error { return f.Kind }

// Unanswered is the failure of a request that got no whole reply. Its text passes through redact,
// and ends in hostAdvice if the host's name is unknown.
func Unanswered(err error, redact func(string) string, hostAdvice string) *Failure {
	if ue, ok := errors.AsType[*url.Error](err); ok {
		err = ue.Err
	}
	f := &Failure{Detail: redact(err.Error()), Passing: true}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		f.Kind, f.Passing = tier.ErrUnusable, false
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		f.Detail += "; " + hostAdvice
	}
	return f
}

// RetryAfter returns how long a reply asks its client to wait, or zero.
func RetryAfter(reply http.Header) time.Duration {
	seconds, err := strconv.ParseUint(reply.Get("Retry-After"), 10, 16)
	if err != nil {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// ReplyOf returns the status and error code that the service gave, if any.
func ReplyOf(err error) (status int, code string) {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Status, f.Code
	}
	return 0, ""
}

// WithKind returns a failed request's error as another kind.
func WithKind(err, kind error, advice string) error {
	f, ok := errors.AsType[*Failure](err)
	if !ok {
		return err
	}
	g := *f
	g.Kind = kind
	if advice != "" {
		g.Detail += "; " + advice
	}
	return &g
}
