package azure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

// wantNoSecret searches err and all that it wraps.
func wantNoSecret(t *testing.T, err error, secret string) {
	t.Helper()
	if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, secret) || strings.Contains(text, url.QueryEscape(secret)) {
		t.Errorf("a secret shows in %s", text)
	}
	switch err := err.(type) { //nolint:errorlint // walks the tree itself
	case *azcore.ResponseError, *url.Error:
		t.Errorf("a %T, which holds the signed URL, is reachable", err)
	case interface{ Unwrap() error }:
		wantNoSecret(t, err.Unwrap(), secret)
	case interface{ Unwrap() []error }:
		for _, err := range err.Unwrap() {
			wantNoSecret(t, err, secret)
		}
	}
}

func signature(t *testing.T, storeURL string) string {
	t.Helper()
	u, err := url.Parse(storeURL)
	must(t, err)
	return u.Query().Get("sig")
}

func TestMissingContainerIsNeverAnEmptyStore(t *testing.T) {
	fake := startFake(t, blobfake.Options{})
	s := openURL(t, strings.Replace(fake.URL("run"), "/ckpt/", "/absent/", 1), Options{})
	for _, err := range everyCall(t.Context(), s) {
		wantErr(t, err, tier.ErrUnusable, "az storage container create --account-name fakeaccount --name absent")
	}
}

func TestAnotherKindOfServerIsNeverAnEmptyStore(t *testing.T) {
	for name, handler := range map[string]http.Handler{
		"404":      http.NotFoundHandler(),
		"redirect": http.RedirectHandler("/login", http.StatusFound),
		"page":     http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html></html>") }),
	} {
		t.Run(name, func(t *testing.T) {
			web := httptest.NewServer(handler)
			defer web.Close()
			errs := everyCall(t.Context(), openURL(t, web.URL+"/account/ckpt?sig=x", Options{}))
			for _, call := range []string{"list", "load", "read"} {
				wantErr(t, errs[call], tier.ErrUnusable)
			}
		})
	}
}

func TestWrongCredentialIsDeniedAtOnce(t *testing.T) {
	fake := startFake(t, blobfake.Options{TLS: true, Token: "right"})
	noToken := tokenFunc(func(context.Context) (string, error) { return "", errors.New("not logged in") })
	for name, test := range map[string]struct {
		opts Options
		says string
	}{
		"wrong SAS":   {Options{Getenv: env{"SAS_TOKEN": "sp=r&se=2020-01-01&sig=wrong"}.get}, "AZURE_STORAGE_SAS_TOKEN (permissions r, expiry 2020-01-01T00:00:00Z)"},
		"wrong token": {Options{Credential: fixedToken("wrong")}, "tried Options.Credential"},
		"no token":    {Options{Credential: noToken}, "no token from Options.Credential: not logged in"},
	} {
		t.Run(name, func(t *testing.T) {
			test.opts.Transport = fake.Transport()
			s := openURL(t, fake.BareURL("run"), test.opts)
			t.Parallel()
			for _, err := range everyCall(t.Context(), s) {
				wantErr(t, err, tier.ErrDenied, test.says)
			}
			if s.Retries() != 0 {
				t.Errorf("%d retries", s.Retries())
			}
		})
	}
	t.Run("no token for the caller's client", func(t *testing.T) {
		client, err := container.NewClient(fake.BareURL(""), noToken, clientOptions(fake.Transport()))
		must(t, err)
		s, err := New(client, "", Options{})
		must(t, err)
		for _, err := range everyCall(t.Context(), s.(*store)) {
			wantErr(t, err, tier.ErrDenied, "not logged in")
		}
	})
}

func TestReadOnlySAS(t *testing.T) {
	writer, fake := onFake(t, blobfake.Options{}, Options{})
	put(t, writer, "a", []byte("x"))
	_, err := writer.Swap(t.Context(), "r", "", []byte("x"))
	must(t, err)
	for call, err := range everyCall(t.Context(), openURL(t, fake.ReadOnlyURL("run"), Options{})) {
		if call == "read" || call == "load" || call == "list" {
			must(t, err)
		} else {
			wantErr(t, err, tier.ErrDenied, "permissions rl")
		}
	}
}

func TestUntrustedCertificate(t *testing.T) {
	s, _ := onFake(t, blobfake.Options{TLS: true}, Options{})
	_, _, err := s.Load(t.Context(), "r", "")
	wantErr(t, err, tier.ErrUnusable, "certificate")
}

func TestNothingShowsTheSignature(t *testing.T) {
	fake := startFake(t, blobfake.Options{})
	address, quick := fake.URL("run"), Options{RetryFor: 10 * time.Millisecond, StallTimeout: time.Minute}
	sig := signature(t, address)
	check := func(s *store) {
		t.Helper()
		wantNoSecret(t, errors.New(s.String()), sig)
		for _, err := range everyCall(t.Context(), s) {
			wantErr(t, err, nil)
			wantNoSecret(t, err, sig)
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%v passes for the end of an object", err)
			}
		}
	}
	for _, fault := range []blobfake.Fault{{Drop: true}, blobfake.Busy(), {Status: 403}, {Status: 400, Code: "Odd"}} {
		always(fake, fault)
		check(openURL(t, address, quick))
		check(ownClient(t, fake.URL(""), quick))
	}
	quick.Transport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("proxy refused %s, signed %s", r.URL, sig)
	})
	check(openURL(t, address, quick))
}

func TestWritesCarryOptionsAndNoSecret(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{Tags: map[string]string{"team": "vision"}, EncryptionScope: "vault"})
	sig := signature(t, fake.URL(""))
	var writes atomic.Int32
	fake.Inject(func(r blobfake.Request) (none blobfake.Fault) {
		if got := r.Header["X-Ms-Version"]; r.Op != blobfake.Get && (len(got) != 1 || got[0] != apiVersion) {
			t.Errorf("%s asks for API version %q", r.Op, got)
		}
		publishes := r.Op == blobfake.Put || r.Op == blobfake.Commit
		if !publishes && r.Op != blobfake.Stage && r.Op != blobfake.StageFromURL {
			return none
		}
		writes.Add(1)
		if r.Header.Get("x-ms-encryption-scope") != "vault" || publishes && r.Header.Get("x-ms-tags") != "team=vision" {
			t.Errorf("%s of %s has headers %v", r.Op, r.Name, r.Header)
		}
		if publishes {
			wantNoSecret(t, fmt.Errorf("%v", r.Header), sig)
		}
		return none
	})
	put(t, s, "a", []byte("x"))
	must(t, s.Create(t.Context(), "b", split(bytes.Repeat([]byte("x"), 2), 1)))
	must(t, s.Compose(t.Context(), "c", s, []tier.Span{{Name: "a", Len: 1}}, nil, nil))
	_, err := s.Swap(t.Context(), "r", "", nil)
	must(t, err)
	if writes.Load() != 7 {
		t.Errorf("saw %d writes, want 7", writes.Load())
	}

	s, _ = onFake(t, blobfake.Options{Hierarchical: true}, Options{Tags: map[string]string{"team": "vision"}})
	wantErr(t, s.Create(t.Context(), "a", tier.Bytes(nil)), tier.ErrUnusable, "index tags")
}
