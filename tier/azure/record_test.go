package azure

import (
	"io"
	"net/http"
	"strconv"
	"testing"
	"testing/iotest"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

func TestHugeRecordIsRefusedUnread(t *testing.T) {
	const size = limit.Record + 1
	s, _ := onFake(t, blobfake.Options{}, Options{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return &http.Response{
			Request: r, StatusCode: http.StatusOK, ContentLength: size,
			Header: http.Header{"Etag": {`"0x1"`}, "Content-Length": {strconv.Itoa(size)}},
			Body:   io.NopCloser(iotest.ErrReader(io.ErrNoProgress)),
		}, nil
	})})
	_, _, err := s.Load(t.Context(), "catalog", "")
	wantErr(t, err, tier.ErrBrokenRecord, "size limit")
}

func TestSwapSurvivesALostReply(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	var version tier.Version
	for _, content := range []string{"created", "replaced"} {
		first(fake, 1, blobfake.Put, blobfake.Fault{LoseReply: true})
		var err error
		version, err = s.Swap(t.Context(), "r", version, []byte(content))
		must(t, err)
		first(fake, 1, blobfake.Get, blobfake.Fault{Cut: true, After: 3})
		got, current, err := s.Load(t.Context(), "r", "")
		if err != nil || string(got) != content || current != version {
			t.Fatalf("Load = %q, %s, %v; want %q, %s", got, current, err, content, version)
		}
	}

	fake.ResetStats()
	fake.Inject(func(r blobfake.Request) blobfake.Fault {
		if r.Op == blobfake.Put && r.Nth == 1 {
			if _, err := s.Swap(t.Context(), "r", version, []byte("same")); err != nil {
				t.Error(err)
			}
			return blobfake.Fault{Drop: true}
		}
		return blobfake.Fault{}
	})
	_, err := s.Swap(t.Context(), "r", version, []byte("same"))
	wantErr(t, err, tier.ErrConflict)
}
