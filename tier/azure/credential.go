package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// credential is how a store signs in. If none of the fields after source is set, it
// stands for the default Entra ID chain.
type credential struct {
	source string // says in errors what was tried

	sas        string // one that is never renewed
	key        *container.SharedKeyCredential
	tokens     *renewer
	signatures *renewer
}

func sasCredential(sas, where string) credential {
	c := credential{sas: sas, source: "the SAS in " + where}
	if q, _ := url.ParseQuery(sas); q.Has("sp") && !sasExpiry(sas).IsZero() {
		c.source += fmt.Sprintf(" (permissions %.16s, expiry %s)", q.Get("sp"), sasExpiry(sas).Format(time.RFC3339))
	}
	return c
}

// resolve works out where a URL leads and how to sign in there.
func resolve(rawURL string, opts Options) (location, credential, error) {
	loc, err := parseLocation(rawURL)
	if err != nil {
		return loc, credential{}, err
	}
	secure := func() bool { return loc.endpoint.scheme == "https" || loc.endpoint.loopback() }
	// With a secure URL and a credential from the caller, the environment is not read,
	// so that a malformed variable cannot get in the way.
	var conn, vars profile
	if !secure() || loc.sas == "" && opts.Credential == nil && opts.RenewSAS == nil {
		if conn, vars, err = readEnvironment(opts.Getenv); err != nil {
			return loc, credential{}, err
		}
	}
	if loc.endpoint == (endpoint{}) {
		loc.endpoint, err = defaultEndpoint(conn, vars)
		if err != nil {
			return loc, credential{}, err
		}
	}
	named := conn.endpoint.same(loc.endpoint) || vars.endpoint.same(loc.endpoint)
	if !secure() && !named {
		return loc, credential{}, errors.New("plain http would expose the credential: use https, or name the emulator in AZURE_STORAGE_ENDPOINT")
	}
	auth, err := chooseCredential(loc, opts, named, conn, vars)
	return loc, auth, err
}

// defaultEndpoint returns the endpoint for a URL that names no account.
func defaultEndpoint(conn, vars profile) (endpoint, error) {
	a, b := conn.defaultEndpoint(), vars.defaultEndpoint()
	switch none := (endpoint{}); {
	case a == none && b == none:
		return none, errors.New("the URL names no account: set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING, or give the https URL")
	case a != none && b != none && !a.same(b):
		return none, fmt.Errorf("the URL names no account and the environment names two, %s and %s: unset one, or give the https URL", a, b)
	}
	return cmp.Or(a, b), nil
}

// chooseCredential returns the first credential that may be sent to loc, in the order
// that [Open] documents. Named says that the environment names loc's endpoint.
func chooseCredential(loc location, opts Options, named bool, profiles ...profile) (credential, error) {
	e := loc.endpoint
	switch {
	case opts.RenewSAS != nil:
		return credential{signatures: signatures(loc.sas, opts.RenewSAS), source: "Options.RenewSAS"}, nil
	case loc.sas != "":
		return sasCredential(loc.sas, "the URL"), nil
	case opts.Credential != nil && e.scheme != "https":
		return credential{}, errors.New("Options.Credential needs an https URL")
	case opts.Credential != nil:
		return credential{tokens: tokens(opts.Credential), source: "Options.Credential"}, nil
	}
	var skipped strings.Builder
	// The az command lets this variable overrule a key. Here that would stop jobs whose key works.
	overruled := ""
	if strings.EqualFold(remote.Unquote(opts.Getenv("AZURE_STORAGE_AUTH_MODE")), "login") {
		overruled = " (which counts despite AZURE_STORAGE_AUTH_MODE: unset it to sign in with Entra ID)"
	}
	for _, p := range profiles {
		switch {
		case p.key == "" && p.sas == "":
		case !p.covers(e):
			fmt.Fprintf(&skipped, "; %s is not for this account and host", p.source)
		case p.key == "":
			return sasCredential(p.sas, p.source+overruled), nil
		default:
			key, err := container.NewSharedKeyCredential(cmp.Or(p.account, e.account), p.key)
			return credential{key: key, source: "the account key in " + p.source + overruled}, err
		}
	}
	// A token opens every account that its owner can reach, so it goes only to
	// Azure or to a host that the environment names.
	if e.scheme != "https" || e.cloud() == "" && !named {
		return credential{}, fmt.Errorf("%w: no credential for %s%s: add a SAS to the URL, or set AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ENDPOINT with a credential", tier.ErrDenied, e, &skipped)
	}
	return credential{source: "the default Entra ID chain (environment, workload identity, managed identity, az login)" + skipped.String()}, nil
}

// connect builds the client for loc, and the default chain if c stands for it.
func (c *credential) connect(loc location, transport http.RoundTripper) (*container.Client, error) {
	address := loc.endpoint.String() + "/" + loc.container
	opts := clientOptions(transport)
	switch {
	case c.sas != "":
		return container.NewClientWithNoCredential(address+"?"+c.sas, opts)
	case c.key != nil:
		return container.NewClientWithSharedKeyCredential(address, c.key, opts)
	case c.signatures != nil:
		opts.PerCallPolicies = append(opts.PerCallPolicies, addSAS{})
		return container.NewClientWithNoCredential(address, opts)
	case c.tokens == nil:
		chain, err := defaultChain(loc.endpoint, transport)
		if err != nil {
			return nil, fmt.Errorf("%w: %s: %s", tier.ErrDenied, c.source, c.redact(err.Error()))
		}
		c.tokens = tokens(chain)
	}
	opts.PerCallPolicies = append(opts.PerCallPolicies, addToken{})
	return container.NewClientWithNoCredential(address, opts)
}

// secretKey finds in an attempt's context the secret that it is to be sent with.
type secretKey struct{}

func secretOf(ctx context.Context) secret {
	s, _ := ctx.Value(secretKey{}).(secret)
	return s
}

// signIn returns the context of one attempt. The store repeats requests, so the SDK must not.
func (s *store) signIn(ctx context.Context) (context.Context, error) {
	current, err := s.signer.get(ctx)
	return context.WithValue(policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1}), secretKey{}, current), err
}

// addToken takes the place of the SDK's own policy, which fetches a token within the request
// that needs it, and so within that request's time limit.
type addToken struct{}

func (addToken) Do(req *policy.Request) (*http.Response, error) {
	req.Raw().Header.Set("Authorization", "Bearer "+secretOf(req.Raw().Context()).value)
	return req.Next()
}

type addSAS struct{}

func (addSAS) Do(req *policy.Request) (*http.Response, error) {
	u := req.Raw().URL
	u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+secretOf(req.Raw().Context()).value, "&")
	return req.Next()
}

// redact removes signatures and keys from text that came from elsewhere.
func (c *credential) redact(text string) string {
	const shortest = 8 // anything shorter is no signature, and would match words
	renewed, _ := c.signatures.held()
	if q, _ := url.ParseQuery(cmp.Or(c.sas, renewed.value)); len(q.Get("sig")) >= shortest {
		sig := q.Get("sig")
		text = strings.NewReplacer(sig, "REDACTED", url.QueryEscape(sig), "REDACTED").Replace(text)
	}
	return secretField.ReplaceAllString(text, "${1}REDACTED")
}
