package azure

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

func TestComposeResumesInsideTheService(t *testing.T) {
	src, _ := onFake(t, blobfake.Options{}, Options{})
	dst, fake := onFake(t, blobfake.Options{}, Options{})
	data := noise(1, 1000)
	put(t, src, "a", data)
	spans := []tier.Span{{Name: "a", Off: 500, Len: 500}, {Name: "a", Len: 0}, {Name: "a", Len: 100}, {Name: "a", Off: 200, Len: 7}}
	var paced []int64
	pace := func(n int64) error {
		if paced = append(paced, n); len(paced) == 3 {
			return errProducer
		}
		return nil
	}
	wantErr(t, dst.Compose(t.Context(), "b", src, spans, []byte("tail"), pace), errProducer)
	first(fake, 1, blobfake.Commit, blobfake.Fault{LoseReply: true})
	must(t, dst.Compose(t.Context(), "b", src, spans, []byte("tail"), pace))
	wantContent(t, dst, "b", slices.Concat(data[500:], data[:100], data[200:207], []byte("tail")))
	if sent := fake.Stats().BytesReceived; sent != 4 || !slices.Equal(paced, []int64{500, 100, 7, 7, 4}) {
		t.Errorf("sent %d bytes, paced %v", sent, paced)
	}
}

func TestComposeDoesNotResumeFromAReplacedSource(t *testing.T) {
	s, _ := onFake(t, blobfake.Options{}, Options{})
	spans := []tier.Span{{Name: "a", Len: 3}}
	put(t, s, "a", []byte("old"))
	wantErr(t, s.Compose(t.Context(), "b", s, spans, []byte("."), func(n int64) error {
		if n == 1 {
			return errProducer
		}
		return nil
	}), errProducer)
	must(t, s.Remove(t.Context(), "a"))
	put(t, s, "a", []byte("new"))
	must(t, s.Compose(t.Context(), "b", s, spans, nil, nil))
	wantContent(t, s, "b", []byte("new"))
}

func TestComposeWithABearerToken(t *testing.T) {
	fake := startFake(t, blobfake.Options{TLS: true, Token: "token"})
	s := openURL(t, fake.BareURL("run"), Options{Credential: fixedToken("token"), Transport: fake.Transport()})
	put(t, s, "a", []byte("data"))
	spans := []tier.Span{{Name: "a", Off: 1, Len: 2}}
	must(t, s.Compose(t.Context(), "b", s, spans, nil, nil))
	wantContent(t, s, "b", []byte("at"))

	plain, _ := onFake(t, blobfake.Options{}, Options{})
	wantErr(t, plain.Compose(t.Context(), "b", s, spans, nil, nil), errors.ErrUnsupported, "plain http")
}

func TestComposeUnsupported(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	put(t, s, "a", []byte("data"))
	spans := []tier.Span{{Name: "a", Len: 4}}
	wantErr(t, s.Compose(t.Context(), "b", struct{ tier.Store }{s}, spans, nil, nil), errors.ErrUnsupported, "not in Azure")

	first(fake, 1, blobfake.Get, blobfake.Fault{Status: 403}) // as a firewall would answer the service
	err := s.Compose(t.Context(), "b", s, spans, []byte("tail"), nil)
	wantErr(t, err, errors.ErrUnsupported, "CannotVerifyCopySource")
	wantNoSecret(t, err, signature(t, fake.URL("")))
	put(t, s, "b", []byte("streamed instead"))
}

func TestCutSpans(t *testing.T) {
	const size = copyBlockSize
	got := cutSpans([]tier.Span{{Name: "a", Off: 1, Len: 9}, {Name: "a", Off: 10, Len: 2 * size}, {Name: "b", Off: 2*size + 10, Len: 1}})
	want := []tier.Span{{Name: "a", Off: 1, Len: size}, {Name: "a", Off: size + 1, Len: size}, {Name: "a", Off: 2*size + 1, Len: 9}, {Name: "b", Off: 2*size + 10, Len: 1}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if n := len(cutSpans([]tier.Span{{Name: "a", Len: 10 << 40}})); n >= maxBlocks {
		t.Errorf("10 TiB takes %d blocks", n)
	}
}
