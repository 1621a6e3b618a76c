package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/tier"
)

// credential is how a store signs in. If none of sas, key and token is set, it
// stands for the default Entra ID chain.
type credential struct {
	source string // says in errors what was tried
	sas    string
	key    *container.SharedKeyCredential
	token  azcore.TokenCredential
}

func sasCredential(sas, where string) credential {
	c := credential{sas: sas, source: "the SAS in " + where}
	if q, _ := url.ParseQuery(sas); q.Has("sp") && q.Has("se") {
		c.source += fmt.Sprintf(" (permissions %.16s, expiry %.20s)", q.Get("sp"), q.Get("se"))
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
	if !secure() || loc.sas == "" && opts.Credential == nil {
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
	auth, err := chooseCredential(loc, opts.Credential, named, conn, vars)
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
func chooseCredential(loc location, token azcore.TokenCredential, named bool, profiles ...profile) (credential, error) {
	e := loc.endpoint
	switch {
	case loc.sas != "":
		return sasCredential(loc.sas, "the URL"), nil
	case token != nil && e.scheme != "https":
		return credential{}, errors.New("Options.Credential needs an https URL")
	case token != nil:
		return credential{token: token, source: "Options.Credential"}, nil
	}
	var skipped strings.Builder
	for _, p := range profiles {
		switch {
		case p.key == "" && p.sas == "":
		case !p.covers(e):
			fmt.Fprintf(&skipped, "; %s is not for this account and host", p.source)
		case p.key == "":
			return sasCredential(p.sas, p.source), nil
		default:
			key, err := container.NewSharedKeyCredential(cmp.Or(p.account, e.account), p.key)
			return credential{key: key, source: "the account key in " + p.source}, err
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
	case c.token == nil:
		var chain azidentity.DefaultAzureCredentialOptions
		chain.Transport = &http.Client{Transport: transport}
		switch loc.endpoint.cloud() {
		case chinaSuffix:
			chain.Cloud = cloud.AzureChina
		case usGovSuffix:
			chain.Cloud = cloud.AzureGovernment
		}
		token, err := azidentity.NewDefaultAzureCredential(&chain)
		if err != nil {
			return nil, fmt.Errorf("%w: %s: %s", tier.ErrDenied, c.source, c.redact(err.Error()))
		}
		c.token = token
	}
	return container.NewClient(address, markedTokens{c.token}, opts)
}

// redact removes signatures and keys from text that came from elsewhere.
func (c *credential) redact(text string) string {
	const shortest = 8 // anything shorter is no signature, and would match words
	if q, _ := url.ParseQuery(c.sas); len(q.Get("sig")) >= shortest {
		sig := q.Get("sig")
		text = strings.NewReplacer(sig, "REDACTED", url.QueryEscape(sig), "REDACTED").Replace(text)
	}
	return secretField.ReplaceAllString(text, "${1}REDACTED")
}

// markedTokens wraps a credential's errors in tokenError, so that they are not taken
// for errors of the network.
type markedTokens struct{ azcore.TokenCredential }

type tokenError struct{ error }

func (m markedTokens) GetToken(ctx context.Context, opts policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := m.TokenCredential.GetToken(ctx, opts)
	if err == nil {
		return token, nil
	}
	if dog := watchdogOf(ctx); dog != nil && ctx.Err() != nil {
		dog.awaitedToken.Store(true) // the SDK is about to swap err for ctx.Err()
	}
	return token, tokenError{err}
}
