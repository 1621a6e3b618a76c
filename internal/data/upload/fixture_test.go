package upload_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

const chunkSize = 256

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(chunks int) []byte {
	data := make([]byte, chunks*chunkSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func save(seq int64) format.Location { return format.Location{ID: format.ID{Generation: 1, Seq: seq}} }

func newUploader(store tier.Store, compression upload.Compression) *upload.Uploader {
	return upload.New(upload.Config{Store: store, Meter: object.NewMeter(0), BlockSize: 4 * chunkSize, CPUs: 2, Compression: compression})
}

func newFeed(t *testing.T, seq int64, weights []byte) *pack.Feed {
	state, err := pack.New(shard.State{"w": shard.Slice(weights)}, pack.Options{World: 1, ChunkSize: chunkSize})
	must(t, err)
	feed, err := state.Feed(t.Context(), format.Header{Location: save(seq), World: 1}, format.Labels{})
	must(t, err)
	return feed
}

// wantStored checks that a stored shard, with its lenders, decodes to the given weights. It
// returns the shard's index.
func wantStored(t *testing.T, store tier.Store, seq int64, weights []byte) *format.Index {
	t.Helper()
	r, err := object.OpenListed(t.Context(), store, save(seq), 0, 0)
	must(t, err)
	x, err := r.Index()
	must(t, err)
	got := make([]byte, x.Info.Size)
	var decoder codec.Decoder
	for i := range x.Chunks {
		c := &x.Chunks[i]
		holder, rank := x.StoredIn(c)
		file, err := object.ReadAll(t.Context(), store, holder.Shard(rank), 1<<20)
		must(t, err)
		plain := got[c.At:][:c.Plain]
		must(t, decoder.Decode(plain, file[c.Offset:c.End()], c.Codec))
		must(t, c.Verify(plain))
	}
	if !bytes.Equal(got, weights) {
		t.Errorf("save %d holds other weights", seq)
	}
	return x
}
