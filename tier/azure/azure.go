// Package azure keeps a [tier.Store] in Azure Blob Storage.
//
// Its stores also implement [tier.Classer], [tier.Composer] and [tier.Retrier].
// They work on flat and on hierarchical-namespace accounts, and their errors
// never hold a signature or a key. See docs/azure.md for URLs, credentials and
// roles.
//
// # Writes
//
// An object of several parts is staged as one block for each part, and then
// committed in one request. A block's id is made from its position and content, so
// a Create that is called again sends only the blocks that are missing. A record is
// a blob whose version is its ETag. Every write is conditional, and marks the blob
// as its own, so that it can be repeated safely when its reply is lost.
//
// # Failures
//
// The store repeats a failed request by itself, for [Options.RetryFor]. An attempt
// that moves no bytes for [Options.StallTimeout] counts as failed. A read that
// breaks off goes on from the byte that it had reached. Tokens are fetched apart from
// the requests, ahead of their expiry, and that has a limit of its own of two minutes.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/internal/base/advice"
	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// Options adjusts a store. The zero value works.
type Options struct {
	// Credential signs in with Entra ID. It takes the place of any credential
	// in the environment, but not of a SAS in the URL.
	Credential azcore.TokenCredential
	// RenewSAS returns a fresh shared access signature, for a job that outlasts any one.
	// It is called in the background when half of a SAS's remaining time has passed, and
	// when the service refuses it. A SAS in the URL is used first. It cannot be set
	// together with Credential.
	RenewSAS func(context.Context) (string, error)
	// Transport replaces the store's own, tuned one.
	Transport http.RoundTripper
	// Getenv reads the AZURE_STORAGE_* variables. The default is [os.Getenv].
	Getenv func(string) string

	// RetryFor is how long a failing request is repeated. An unreachable store
	// gives an error after about this long, and at most one StallTimeout later.
	// A throttled transfer waits for as long as others get through. The default
	// is 30 seconds.
	RetryFor time.Duration
	// StallTimeout ends an attempt that has moved no bytes for this long. The
	// default is 10 seconds, or RetryFor if that is less. A listing or a commit, which
	// the service may work on for a minute, gets six times as long once it has stalled.
	StallTimeout time.Duration
	// Concurrency is the most blocks sent at once, and the most large reads
	// awaiting their first byte. It shrinks while the service throttles. The
	// default is 64.
	Concurrency int

	// Hot writes everything to the hot tier, whatever the account's default is. A cooler
	// default bills each checkpoint for a month or more, however soon it is pruned. A premium
	// account has no tiers, and refuses this.
	Hot bool
	// Tags are blob index tags for everything written.
	Tags map[string]string
	// EncryptionScope names the encryption scope of everything written.
	EncryptionScope string
}

func (o Options) limits() remote.Limits {
	return remote.Limits{RetryFor: o.RetryFor, StallTimeout: o.StallTimeout, Concurrency: o.Concurrency}
}

func (o Options) withDefaults() (Options, error) {
	const maxTags = 10
	limits, err := o.limits().WithDefaults()
	if err != nil {
		return o, fmt.Errorf("azure: %w", err)
	}
	if o.Credential != nil && o.RenewSAS != nil {
		return o, errors.New("azure: set Credential or RenewSAS, and not both")
	}
	if len(o.Tags) > maxTags {
		return o, fmt.Errorf("azure: %d index tags, but a blob takes at most %d", len(o.Tags), maxTags)
	}
	if o.Getenv == nil {
		o.Getenv = os.Getenv
	}
	o.RetryFor, o.StallTimeout, o.Concurrency = limits.RetryFor, limits.StallTimeout, limits.Concurrency
	o.Tags = maps.Clone(o.Tags)
	return o, nil
}

type store struct {
	client    *container.Client
	prefix    string // empty, or ends in a slash
	opts      Options
	auth      credential
	signer    *renewer // has the secret that each attempt needs; nil if the client signs by itself
	scope     *blob.CPKScopeInfo
	transport *http.Transport // nil unless it is ours to close

	requests *remote.Client
	account  account
}

var _ interface {
	tier.Store
	tier.Classer
	tier.Clock
	tier.Composer
	tier.Retrier
	advice.Giver
} = (*store)(nil)

// Open returns the store at a URL of one of these forms:
//
//	https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX
//	abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX
//	wasbs://CONTAINER@ACCOUNT.blob.core.windows.net/PREFIX
//	az://CONTAINER/PREFIX
//	http://127.0.0.1:10000/ACCOUNT/CONTAINER/PREFIX
//
// The credential is the first of: a SAS in the URL, opts.RenewSAS or opts.Credential,
// the AZURE_STORAGE_* variables if they are for this account, and the default Entra
// ID chain, which covers managed identity.
//
// Open makes no request, so a wrong credential or a missing container shows on
// first use.
func Open(_ context.Context, url string, opts Options) (tier.Store, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	loc, auth, err := resolve(url, opts)
	if err != nil {
		return nil, fmt.Errorf("azure: %w", explainHost(err, url))
	}
	var own *http.Transport
	if opts.Transport == nil {
		own = remote.NewTransport(opts.Concurrency, nil)
		opts.Transport = own
	}
	client, err := auth.connect(loc, opts.Transport)
	if err != nil {
		return nil, fmt.Errorf("azure: %w", err)
	}
	s := newStore(client, loc.prefix, auth, opts)
	s.signer, s.transport = cmp.Or(auth.tokens, auth.signatures), own
	return s, nil
}

// New returns the store under prefix in the caller's own client.
//
// The client keeps its transport, credential and API version, but its retry
// policy gives way to the store's. It fetches its own tokens, which counts towards
// StallTimeout. Transport and Getenv in opts are unused, RenewSAS is refused, and
// Credential serves only to authorise server-side copies out of this store.
func New(client *container.Client, prefix string, opts Options) (tier.Store, error) {
	if client == nil {
		return nil, errors.New("azure: the client is nil")
	}
	if opts.RenewSAS != nil {
		return nil, errors.New("azure: RenewSAS needs Open, since the caller's own client signs its requests by itself")
	}
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if prefix, err = cleanPrefix(prefix); err != nil {
		return nil, fmt.Errorf("azure: %w", err)
	}
	_, sas, _ := strings.Cut(client.URL(), "?")
	auth := credential{source: "the credential of the caller's client", sas: sas}
	if opts.Credential != nil {
		auth.tokens = tokens(opts.Credential)
	}
	return newStore(client, prefix, auth, opts), nil
}

func newStore(client *container.Client, prefix string, auth credential, opts Options) *store {
	s := &store{client: client, prefix: prefix, opts: opts, auth: auth}
	s.requests = remote.NewClient(remote.Service{Where: s.where, SignIn: s.signIn, Source: auth.source, Classify: s.classify}, opts.limits())
	if opts.EncryptionScope != "" {
		s.scope = &blob.CPKScopeInfo{EncryptionScope: &opts.EncryptionScope}
	}
	return s
}

func (s *store) blob(name string) *blockblob.Client {
	return s.client.NewBlockBlobClient(s.prefix + name)
}

// containerURL returns the container's URL, without the SAS.
func (s *store) containerURL() string {
	base, _, _ := strings.Cut(s.client.URL(), "?")
	return strings.TrimSuffix(base, "/")
}

// where returns the URL of an object without any credential, for use in messages.
func (s *store) where(name string) string {
	return strings.TrimSuffix(s.containerURL()+"/"+s.prefix+name, "/")
}

func (s *store) String() string { return s.where("") }

func (s *store) Retries() int64 { return s.requests.Retries() }

func (s *store) Close() error {
	s.auth.tokens.interrupt()
	s.auth.signatures.interrupt()
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
	return nil
}
