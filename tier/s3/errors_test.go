package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
)

// everyCall returns the errors of one call of each kind.
func everyCall(ctx context.Context, s tier.Store) []error {
	_, readErr := read(ctx, s, "a")
	_, emptyErr := s.Read(ctx, "a", 0, 0)
	_, _, loadErr := s.Load(ctx, "a", "")
	_, swapErr := s.Swap(ctx, "a", "", nil)
	var listErr error
	for _, listErr = range s.List(ctx, "") {
		break
	}
	return []error{readErr, emptyErr, loadErr, swapErr, listErr, s.Create(ctx, "a", tier.Bytes(nil))}
}

func answers(reply *s3server.Reply, kind error, says string) func(*site) {
	return func(s *site) {
		s.Inject(func(*s3server.Exchange) *s3server.Reply { return reply })
		for _, err := range everyCall(s.Context(), s.store) {
			s.fails(err, kind, says)
		}
	}
}

// withKeys returns a store whose credentials come from a cache before the given source.
func (s *site) withKeys(source func() (aws.Credentials, error)) *store {
	cfg := s.Config()
	cfg.Credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return source() }))
	return s.open(Options{Config: cfg})
}

func TestErrors(t *testing.T) {
	onOneServer(t, map[string]func(*site){
		"denied":       answers(s3server.Error(http.StatusForbidden, "AccessDenied"), tier.ErrDenied, "StaticCredentials"),
		"expired":      answers(s3server.Error(http.StatusBadRequest, "ExpiredToken"), tier.ErrDenied, "expired"),
		"skewed":       answers(s3server.Error(http.StatusForbidden, "RequestTimeTooSkewed"), tier.ErrDenied, "clock"),
		"archived":     answers(s3server.Error(http.StatusForbidden, "InvalidObjectState"), tier.ErrArchived, "restore-object"),
		"full":         answers(s3server.Error(http.StatusInsufficientStorage, "XMinioStorageFull"), tier.ErrNoSpace, "507"),
		"a bare 404":   answers(&s3server.Reply{Status: http.StatusNotFound}, tier.ErrUnusable, "endpoint"),
		"a login page": answers(&s3server.Reply{Status: http.StatusOK, Data: []byte("<html><body>Sign in</body></html>")}, tier.ErrUnusable, "endpoint"),
		"a redirect":   answers(&s3server.Reply{Status: http.StatusTemporaryRedirect, Header: http.Header{"Location": {"/elsewhere"}}}, tier.ErrUnusable, "307"),

		"a missing bucket is not an empty store": func(s *site) {
			s.bucket += "-missing"
			for _, err := range everyCall(s.Context(), s.open(Options{})) {
				s.fails(err, tier.ErrUnusable, "NoSuchBucket")
			}
		},
		"an endpoint that has the bucket": func(s *site) {
			cfg := s.Config()
			cfg.BaseEndpoint = new(s.Endpoint + "/" + s.bucket)
			_, err := s.open(Options{Config: cfg}).Now(s.Context())
			s.fails(err, tier.ErrUnusable, "not the bucket")
		},
		"what passes is tried again": func(s *site) {
			cut := s3server.Error(http.StatusNotFound, "NoSuchKey")
			cut.CutAt = 10
			s.ok(s.create("a", nil))
			for _, reply := range []*s3server.Reply{cut, s3server.Error(http.StatusBadRequest, "KMS.ThrottlingException"), s3server.Error(http.StatusBadRequest, "RequestTimeout")} {
				s.InjectFirst(1, s3server.Get, func(*s3server.Exchange) *s3server.Reply { return reply })
				s.wantObject("a", nil)
			}
		},
		"a session token that has expired is a denial, also for a HEAD": func(s *site) {
			s.store = s.withKeys(func() (aws.Credentials, error) {
				return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "key", SessionToken: "token"}, nil
			})
			s.InjectFirst(1, s3server.Head, s3server.Refuse(http.StatusBadRequest, "ExpiredToken"))
			s.fails(s.create("a", large(1)), tier.ErrDenied, "expired")
		},
		"a bucket that may exist is not created again": func(s *site) {
			s.InjectFirst(1, s3server.List, s3server.Refuse(http.StatusForbidden, "AccessDenied"))
			_, err := s.store.CreateContainer(s.Context())
			s.fails(err, tier.ErrDenied)
			s.wantCount(s3server.Put, 0)
		},
		"https to a plain server": func(s *site) {
			cfg := s.Config()
			cfg.BaseEndpoint = new(strings.Replace(s.Endpoint, "http:", "https:", 1))
			_, err := read(s.Context(), s.open(Options{Config: cfg}), "a")
			s.fails(err, tier.ErrUnusable, "http://")
		},
		"no error shows a secret": func(s *site) {
			const key, token = "the-secret-key", "the-session-token"
			cfg := s.Config()
			cfg.Credentials = credentials.NewStaticCredentialsProvider("id", key, token)
			s.Inject(func(x *s3server.Exchange) *s3server.Reply {
				_, signature, _ := strings.Cut(x.Header.Get("Authorization"), "Signature=")
				return &s3server.Reply{Status: http.StatusForbidden, Data: fmt.Appendf(nil,
					"<Error><Code>%s</Code><Message>%s %s Signature=SIGNED%s</Message></Error>", token, key, x.Header.Get("X-Amz-Security-Token"), signature)}
			})
			for _, err := range everyCall(s.Context(), s.open(Options{Config: cfg})) {
				s.fails(err, tier.ErrDenied, "REDACTED")
				if text := fmt.Sprintf("%v %#v", err, err); strings.Contains(text, key) || strings.Contains(text, token) || strings.Contains(text, "SIGNED") {
					s.Errorf("a secret is in %s", text)
				}
			}
		},
		"the bucket's region is followed": func(s *site) {
			s.Inject(func(x *s3server.Exchange) *s3server.Reply {
				if strings.Contains(x.Header.Get("Authorization"), "/eu-west-1/") {
					return x.Forward()
				}
				reply := s3server.Error(http.StatusMovedPermanently, "PermanentRedirect")
				reply.Header.Set("X-Amz-Bucket-Region", "eu-west-1")
				return reply
			})
			s.ok(s.create("a", []byte("data")))
			s.wantObject("a", []byte("data"))
			s.wantCount(s3server.Get, 1)
		},
		"a token that expires early is renewed, although its source is away for a moment": func(s *site) {
			var asked atomic.Int32
			s.store = s.withKeys(func() (aws.Credentials, error) {
				n := asked.Add(1)
				if n == 2 {
					return aws.Credentials{}, errors.New("busy")
				}
				return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "key", SessionToken: fmt.Sprint(n), CanExpire: true, Expires: time.Now().Add(time.Hour)}, nil
			})
			s.Inject(func(x *s3server.Exchange) *s3server.Reply {
				if x.Header.Get("X-Amz-Security-Token") == "1" {
					return s3server.Error(http.StatusBadRequest, "ExpiredToken")
				}
				return x.Forward()
			})
			s.ok(s.create("a", nil))
		},
		"having no credentials is a denial that says what to set": func(s *site) {
			_, err := read(s.Context(), s.withKeys(func() (aws.Credentials, error) { return aws.Credentials{}, errors.New("no role") }), "a")
			s.fails(err, fault.ErrNoToken, "no role", "AWS_PROFILE")
		},
		"versioning is warned of": func(s *site) {
			s.wantAdvice()
			s.Inject(func(x *s3server.Exchange) *s3server.Reply {
				reply := x.Forward()
				reply.Header.Set("X-Amz-Version-Id", "1")
				return reply
			})
			s.ok(s.create("a", nil))
			s.wantAdvice("versioning")
		},
	})
}
