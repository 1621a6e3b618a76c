package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

var allChunks = []int{0, 1, 2, 3}

func TestSourcesAreListedNearestFirst(t *testing.T) {
	for name, c := range map[string]struct {
		cached, spooled bool
		mode            cacheMode
		want            string
	}{
		"an empty spool":           {want: "[*fetch.storeSource]"},
		"a read that shares":       {mode: cacheIfPossible, want: "[*fetch.cacheSource *fetch.storeSource]"},
		"a cache":                  {cached: true, want: "[*fetch.cacheSource *fetch.storeSource]"},
		"the shard itself as well": {cached: true, spooled: true, mode: cacheOrFail, want: "[*fetch.spoolSource *fetch.storeSource]"},
	} {
		t.Run(name, func(t *testing.T) {
			x := newFixture(t)
			if c.cached {
				x.must(x.prefetch())
			}
			if c.spooled {
				x.writeToSpool(x.weights)
			}
			r, err := x.open(1).openShard(t.Context(), 0, c.mode)
			x.must(err)
			defer r.close()
			var got []string
			for _, s := range r.sources {
				got = append(got, fmt.Sprintf("%T", s))
			}
			if fmt.Sprint(got) != c.want {
				t.Errorf("the sources are %v, want %s", got, c.want)
			}
		})
	}
}

// fromEachSource runs a test with the checkpoint in the spool, in the cache, and only in
// the store.
func fromEachSource(t *testing.T, test func(x *fixture)) {
	for name, prepare := range map[string]func(*fixture){
		"spool": func(x *fixture) { x.writeToSpool(x.weights) },
		"cache": func(x *fixture) { x.must(x.prefetch()) },
		"store": func(*fixture) {},
	} {
		t.Run(name, func(t *testing.T) {
			x := newFixture(t)
			prepare(x)
			test(x)
		})
	}
}

func TestEverySourceReadsStraightIntoTheSink(t *testing.T) {
	fromEachSource(t, func(x *fixture) {
		r, err := x.open(1).openShard(x.Context(), 0, cacheIfPresent)
		x.must(err)
		defer r.close()
		got := make([]byte, len(x.weights))
		to := bufferSink(got, r.index.Chunks, allChunks)
		to.put = func(int, []byte, bool) error { return nil } // it would copy what is not in place
		x.must(r.read(x.Context(), allChunks, to))
		if !bytes.Equal(got, x.weights) {
			x.Error("the chunks were not read in place")
		}
	})
}

// failingDevice fails each write with an error that would be damage if a store gave it.
type failingDevice struct{ writes int }

func (d *failingDevice) WriteAt([]byte, int64) (int, error) {
	d.writes++
	return 0, fault.ErrCorrupt
}

func TestAnErrorOfTheCallersEndsTheReadAndIsNotDamage(t *testing.T) {
	fromEachSource(t, func(x *fixture) {
		device, size := &failingDevice{}, len(x.weights)
		state := shard.State{"w": shard.Replicated(shard.Device(shard.U8, size, nil, device), size)}
		err := x.open(1).Load(x.Context(), state)
		if !errors.Is(err, fault.ErrCorrupt) || DamageIn(x.Context(), err) != nil || device.writes != 1 {
			x.Errorf("after %d writes, the error is %v", device.writes, err)
		}
		x.wantWarnings(0)
	})
}

// fakeSource stands for another node, which has the plain bytes of some chunks.
type fakeSource struct {
	table  []format.Chunk
	chunks map[int][]byte
	closed bool
}

func (p *fakeSource) read(ctx context.Context, req request, rest sources) error {
	var missing []int
	for _, chunk := range req.chunks {
		err := req.to.deliver(chunk, &p.table[chunk], p.chunks[chunk], false)
		if isSinkError(err) {
			return err
		}
		if err != nil {
			missing = append(missing, chunk)
		}
	}
	req.chunks = missing
	return rest.read(ctx, req)
}

func (p *fakeSource) close() { p.closed = true }

func TestASourceInTheListIsAskedBeforeTheStore(t *testing.T) {
	x := newFixture(t)
	r, err := x.open(1).openShard(t.Context(), 0, cacheIfPossible)
	x.must(err)
	chunk := func(weights []byte, i int) []byte { return weights[i*chunkSize:][:chunkSize] }
	peer := &fakeSource{table: r.index.Chunks, chunks: map[int][]byte{
		0: chunk(x.weights, 0),
		1: chunk(x.flipped(x.weights, 1), 1),
		2: chunk(x.weights, 2),
	}}
	r.sources = slices.Insert(r.sources, len(r.sources)-1, source(peer))

	got := make([]byte, len(x.weights))
	to := bufferSink(got, r.index.Chunks, allChunks)
	to.shared = func(int) bool { return true }
	x.must(r.read(t.Context(), allChunks, to))
	r.close()
	if !bytes.Equal(got, x.weights) || !peer.closed {
		t.Errorf("the bytes are right: %t; the peer is closed: %t", bytes.Equal(got, x.weights), peer.closed)
	}
	// The store supplied chunks 1 and 3 with one request, which spanned chunk 2.
	x.wantDownloaded(3)

	// The cache has kept the peer's chunks as well as the store's.
	x.must(x.load(x.open(1)))
	x.wantDownloaded(3)
}
