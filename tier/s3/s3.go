// Package s3 keeps a [tier.Store] in Amazon S3, or on a server that speaks its protocol.
//
// Its stores also implement [tier.Clock], [tier.Nester] and [tier.Retrier]. They do not move
// objects between storage classes. Their errors never hold a secret key or a session token. See
// docs/s3.md for URLs, credentials and permissions, and for what has been tested.
//
// # Writes
//
// Every write is conditional, and carries a CRC64NVME for the server to check. Some servers take a
// condition and then ignore it, which would let two jobs overwrite each other. So a store tries
// the conditions on a scratch object before it first writes, and gives [tier.ErrUnusable] for
// a Create or a Swap on such a server. Reading and removing need no such check.
//
// A large object is a multipart upload. A Create that is called again takes up the upload that was
// left, and sends only the parts that it lacks. A record is an object whose version is its ETag.
//
// # Failures
//
// The store repeats a failed request by itself, for [Options.RetryFor]. An attempt
// that moves no bytes for [Options.StallTimeout] counts as failed. A read that
// breaks off goes on from the byte that it had reached.
package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairnckpt/cairn/internal/base/advice"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// Options adjusts a store. The zero value works.
type Options struct {
	// Config takes the place of the AWS_* variables, the profiles and the default credential
	// chain. If it has no HTTPClient, the store uses its own, tuned one. If it has no
	// Credentials, requests go unsigned.
	Config *aws.Config

	// RetryFor is how long a failing request is repeated. An unreachable store
	// gives an error after about this long, and at most one StallTimeout later.
	// A throttled transfer waits for as long as others get through. The default
	// is 30 seconds.
	RetryFor time.Duration
	// StallTimeout ends an attempt that has moved no bytes for this long. The default is 10
	// seconds, or RetryFor if that is less. A listing or a delete gets six times as long once it
	// has stalled. So does the completion of an upload, which also gets time for its size.
	StallTimeout time.Duration
	// Concurrency is the most parts sent at once, and the most large reads awaiting their first
	// byte. It shrinks while the server throttles. The default is 64.
	Concurrency int
}

func (o Options) limits() (remote.Limits, error) {
	return remote.Limits{RetryFor: o.RetryFor, StallTimeout: o.StallTimeout, Concurrency: o.Concurrency}.WithDefaults()
}

// bucket is what a store shares with those below it.
type bucket struct {
	client   *sdk.Client
	name     string
	endpoint string // empty for Amazon's own

	region   atomic.Pointer[string] // set once a reply has shown that the client's is wrong
	signedIn atomic.Bool            // The client's credentials have been had at least once.
	prober   prober
	noticed  noticed
	heads    *pool.Pool // for parts that are gathered from smaller ones
	spoiled  sync.Map   // has the keys whose unfinished uploads must not be taken up
}

type store struct {
	*bucket
	prefix    string // empty, or ends in a slash
	requests  *remote.Client
	transport *http.Transport // nil unless it is ours to close
}

var _ interface {
	tier.Store
	tier.Clock
	tier.Nester
	tier.Retrier
	advice.Giver
} = (*store)(nil)

// Open returns the store at a URL of the form s3://BUCKET/PREFIX.
//
// The credentials, the region and the endpoint come from opts.Config, or else from where the AWS
// tools look: the AWS_* variables, a profile, and the role of the pod or the machine. The URL may
// end in parameters that overrule those, as in
//
//	s3://BUCKET/PREFIX?endpoint=https://HOST:9000&profile=NAME&region=NAME&path_style=false
//
// Path style is the default wherever an endpoint is set.
//
// Open makes no request to the store, so a wrong credential or a missing bucket shows on first use.
func Open(ctx context.Context, url string, opts Options) (tier.Store, error) {
	s, err := open(ctx, url, opts)
	if err != nil {
		return nil, fmt.Errorf("s3: %w", err)
	}
	return s, nil
}

func open(ctx context.Context, url string, opts Options) (*store, error) {
	limits, err := opts.limits()
	if err != nil {
		return nil, err
	}
	loc, err := parseLocation(url)
	if err != nil {
		return nil, err
	}
	client, transport, err := connect(ctx, loc, opts.Config, limits.Concurrency)
	if err != nil {
		return nil, err
	}
	s, err := newStore(client, loc.bucket, loc.prefix, limits)
	if err == nil {
		s.transport = transport
	}
	return s, err
}

// New returns the store under prefix in a bucket, through the caller's own client.
//
// The client keeps its endpoint, credentials, HTTP client and middleware, but its retries and
// checksums give way to the store's. Config in opts is unused.
func New(client *sdk.Client, bucket, prefix string, opts Options) (tier.Store, error) {
	if client == nil {
		return nil, errors.New("s3: the client is nil")
	}
	limits, err := opts.limits()
	if err != nil {
		return nil, fmt.Errorf("s3: %w", err)
	}
	s, err := newStore(client, bucket, prefix, limits)
	if err != nil {
		return nil, fmt.Errorf("s3: %w", err)
	}
	return s, nil
}

func newStore(client *sdk.Client, name, prefix string, limits remote.Limits) (*store, error) {
	endpoint := aws.ToString(client.Options().BaseEndpoint)
	prefix, err := remote.CleanPrefix(prefix)
	if err := errors.Join(checkBucket(name), err, checkEndpoint(endpoint)); err != nil {
		return nil, err
	}
	b := &bucket{client: client, name: name, endpoint: strings.TrimSuffix(endpoint, "/"), heads: pool.New(minPartSize, headMemory)}
	b.prober.turn = make(chan struct{}, 1)
	return b.store(prefix, limits), nil
}

func (b *bucket) store(prefix string, limits remote.Limits) *store {
	s := &store{bucket: b, prefix: prefix}
	s.requests = remote.NewClient(remote.Service{Where: s.where, SignIn: s.signIn, Source: "the AWS credentials", Classify: s.classify}, limits)
	return s
}

// Below implements [tier.Nester]. The two stores share their client, and what they know of the server.
func (s *store) Below(dir string) tier.Store { return s.store(s.prefix+dir+"/", s.requests.Limits) }

// key returns an object's key, as the SDK takes it.
func (s *store) key(name string) *string { return new(s.prefix + name) }

// where returns the URL of an object, for use in messages.
func (s *store) where(name string) string {
	if name == "" {
		return s.String()
	}
	return "s3://" + s.name + "/" + s.prefix + name
}

// String has the endpoint, since two servers may each have a bucket of this name.
func (s *store) String() string {
	url := strings.TrimSuffix("s3://"+s.name+"/"+s.prefix, "/")
	if s.endpoint != "" {
		url += "?endpoint=" + s.endpoint
	}
	return url
}

func (s *store) Retries() int64 { return s.requests.Retries() }

func (s *store) Close() error {
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
	return nil
}
