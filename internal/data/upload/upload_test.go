package upload_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

func TestEachChunkIsStoredInTheCodecThatSuitsIt(t *testing.T) {
	weights := slices.Concat(bytes.Repeat([]byte("ab"), chunkSize/2), make([]byte, chunkSize), noise(30))
	for compression, want := range map[upload.Compression][]codec.ID{
		upload.On:  {codec.Zstd, codec.Zero, codec.Raw},
		upload.Off: {codec.Raw, codec.Raw, codec.Raw},
	} {
		store := memstore.New()
		u := newUploader(store, compression)
		var sent atomic.Int64
		u.Sent = func(n int) { sent.Add(int64(n)) }
		must(t, u.Upload(t.Context(), newFeed(t, 1, weights), nil))

		x := wantStored(t, store, 1, weights)
		if got := []codec.ID{x.Chunks[0].Codec, x.Chunks[1].Codec, x.Chunks[2].Codec}; !slices.Equal(got, want) {
			t.Errorf("the codecs are %v, want %v", got, want)
		}
		if total, left := u.Progress(); total != int64(len(weights)) || left != 0 || sent.Load() != total {
			t.Errorf("of %d bytes, %d were sent and %d are left", total, sent.Load(), left)
		}
	}
}

// A buffer that was not given back would make a later upload wait for ever, which synctest
// reports as a deadlock.
func TestAFailedUploadStoresNothingAndGivesItsBuffersBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, weights := memstore.New(), noise(64)
		u := newUploader(store, upload.Auto)
		errRead := errors.New("the read failed")
		for range 4 {
			feed := newFeed(t, 1, weights)
			read := feed.Read
			feed.Read = func(ctx context.Context, chunks []*format.Chunk, buf []byte) error {
				if chunks[0].At >= len(weights)/2 {
					return errRead
				}
				return read(ctx, chunks, buf)
			}
			if err := u.Upload(t.Context(), feed, nil); !errors.Is(err, errRead) || len(store.Names()) > 0 {
				t.Fatalf("it gave %v, and stored %v", err, store.Names())
			}
		}
		must(t, u.Upload(t.Context(), newFeed(t, 1, weights), nil))
		wantStored(t, store, 1, weights)
	})
}
