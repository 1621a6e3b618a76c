package azure

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"go.uber.org/goleak"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const forever = time.Hour

func startFake(t testing.TB, opts blobfake.Options) *blobfake.Server {
	t.Helper()
	fake, err := blobfake.Start(opts)
	must(t, err)
	t.Cleanup(fake.Close)
	return fake
}

// env holds variables without their AZURE_STORAGE_ prefix.
type env map[string]string

func (e env) get(name string) string { return e[strings.TrimPrefix(name, "AZURE_STORAGE_")] }

// openURL never sees the real environment.
func openURL(t testing.TB, url string, opts Options) *store {
	t.Helper()
	if opts.Getenv == nil {
		opts.Getenv = env{}.get
	}
	s, err := Open(t.Context(), url, opts)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s.(*store)
}

// onFake returns a store under the prefix "run" of a new server.
func onFake(t testing.TB, account blobfake.Options, opts Options) (*store, *blobfake.Server) {
	t.Helper()
	fake := startFake(t, account)
	return openURL(t, fake.URL("run"), opts), fake
}

// first gives the next n requests of a kind a fault, and resets the counts.
func first(fake *blobfake.Server, n int, op blobfake.Op, fault blobfake.Fault) {
	fake.ResetStats()
	fake.Inject(func(r blobfake.Request) blobfake.Fault {
		if r.Op == op && r.Nth <= n {
			return fault
		}
		return blobfake.Fault{}
	})
}

func always(fake *blobfake.Server, fault blobfake.Fault) {
	fake.Inject(func(blobfake.Request) blobfake.Fault { return fault })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantErr checks that err is a kind, unless that is nil, and says all of words.
func wantErr(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got error %v, want a failure of kind %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not say %q", err, word)
		}
	}
}

func wantRequests(t testing.TB, fake *blobfake.Server, op blobfake.Op, want int) {
	t.Helper()
	if got := fake.Stats().Requests[op]; got != want {
		t.Errorf("%d %s requests, want %d", got, op, want)
	}
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func split(data []byte, size int) iter.Seq2[tier.Part, error] {
	return func(yield func(tier.Part, error) bool) {
		for part := range slices.Chunk(data, size) {
			if !yield(tier.Part{Data: part}, nil) {
				return
			}
		}
	}
}

var errProducer = errors.New("the producer failed")

func thenFail(parts iter.Seq2[tier.Part, error]) iter.Seq2[tier.Part, error] {
	return func(yield func(tier.Part, error) bool) {
		for part, err := range parts {
			if !yield(part, err) {
				return
			}
		}
		yield(tier.Part{}, errProducer)
	}
}

func put(t testing.TB, s tier.Store, name string, data []byte) {
	t.Helper()
	must(t, s.Create(t.Context(), name, tier.Bytes(data)))
}

func read(ctx context.Context, s tier.Store, name string, off, n int64) ([]byte, error) {
	r, err := s.Read(ctx, name, off, n)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

func wantContent(t testing.TB, s tier.Store, name string, want []byte) {
	t.Helper()
	got, err := read(t.Context(), s, name, 0, -1)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes that differ from the %d wanted", name, len(got), len(want))
	}
}

func list(t testing.TB, s tier.Store, dir string) []tier.Info {
	t.Helper()
	var infos []tier.Info
	for info, err := range s.List(t.Context(), dir) {
		must(t, err)
		infos = append(infos, info)
	}
	slices.SortFunc(infos, func(a, b tier.Info) int { return strings.Compare(a.Name, b.Name) })
	return infos
}

// everyCall returns the error of each way to use a store.
func everyCall(ctx context.Context, s *store) map[string]error {
	errs := map[string]error{
		"put":      s.Create(ctx, "a", tier.Bytes([]byte("x"))),
		"stage":    s.Create(ctx, "b", split([]byte("xy"), 1)),
		"remove":   s.Remove(ctx, "a", "b"),
		"setclass": s.SetClass(ctx, "a", tier.Cool),
		"compose":  s.Compose(ctx, "c", s, []tier.Span{{Name: "a", Len: 1}}, nil, nil),
	}
	_, errs["read"] = read(ctx, s, "a", 0, 1)
	_, _, errs["load"] = s.Load(ctx, "r", "")
	_, errs["swap"] = s.Swap(ctx, "r", `"0x1"`, []byte("x"))
	errs["list"] = nil
	for _, err := range s.List(ctx, "") {
		errs["list"] = err
	}
	return errs
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type tokenFunc func(context.Context) (string, error)

func (f tokenFunc) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := f(ctx)
	return azcore.AccessToken{Token: token, ExpiresOn: time.Now().Add(time.Hour)}, err
}

func fixedToken(token string) tokenFunc {
	return func(context.Context) (string, error) { return token, nil }
}
