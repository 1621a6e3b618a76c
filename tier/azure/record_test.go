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
