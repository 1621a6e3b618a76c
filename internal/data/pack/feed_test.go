package pack

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

const testChunk, testBuffer = 64, 256

var alone = Options{World: 1, ChunkSize: testChunk}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func newState(t *testing.T, state shard.State, opts Options) *State {
	t.Helper()
	s, err := New(state, opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newFeed(t *testing.T, s *State) *Feed {
	t.Helper()
	feed, err := s.Feed(t.Context(), format.Header{Rank: s.Rank, World: s.World}, format.Labels{})
	if err != nil {
		t.Fatal(err)
	}
	return feed
}

// readAll returns the bytes of all of a feed's batches, and checks each chunk's sum.
func readAll(t *testing.T, feed *Feed) []byte {
	t.Helper()
	var all []byte
	for batch, err := range feed.Batches(t.Context(), pool.New(testBuffer, 0), false) {
		if err != nil {
			t.Fatal(err)
		}
		data, err := batch.Load(t.Context())
		all = append(all, data...)
		for _, c := range batch.Chunks {
			err = errors.Join(err, c.Verify(data[:c.Plain]))
			data = data[c.Plain:]
		}
		if err != nil {
			t.Fatal(err)
		}
		batch.Release()
	}
	return all
}

func streamOf(data []byte) shard.Value {
	return shard.Stream(func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}, nil)
}

func TestBatchesBringTheTensorsInNameOrderAndThenTheStreams(t *testing.T) {
	a, b, c := noise(5000), noise(700), noise(30) // the stream is larger than all the buffers
	s := newState(t, shard.State{"a": streamOf(a), "b": shard.Slice(b), "c": shard.Slice(c)}, alone)
	feed := newFeed(t, s)
	if !feed.HasStreams() || !s.Repeatable() {
		t.Error("the stream is not still to run")
	}
	if got, want := readAll(t, feed), slices.Concat(b, c, a); !bytes.Equal(got, want) || feed.Info.Size != int64(len(want)) {
		t.Errorf("got %d bytes, and the info says %d; want the %d that were given", len(got), feed.Info.Size, len(want))
	}
	if s.Repeatable() {
		t.Error("the state is repeatable after its stream has run")
	}
}

func TestBorrowedChunksAreInNoBatch(t *testing.T) {
	w := noise(3 * testChunk)
	feed := newFeed(t, newState(t, shard.State{"w": shard.Slice(w)}, alone))
	feed.Chunks[1].Lender = 1
	if got := readAll(t, feed); !bytes.Equal(got, slices.Concat(w[:testChunk], w[2*testChunk:])) {
		t.Errorf("got %d bytes that are not the first and last chunks", len(got))
	}
}

func TestALargeTensorIsViewedWithoutACopy(t *testing.T) {
	large := noise(testBuffer / 2)
	feed := newFeed(t, newState(t, shard.State{"a": shard.Slice(noise(8)), "b": shard.Slice(large), "c": shard.Slice(noise(8))}, alone))
	viewed := false
	for batch, err := range feed.Batches(t.Context(), pool.New(testBuffer, 0), true) {
		if err != nil {
			t.Fatal(err)
		}
		if view := batch.View(); len(view) == len(large) && &view[0] == &large[0] {
			viewed = batch.Chunks[0].Verify(large[:testChunk]) == nil
		}
		batch.Release()
	}
	if !viewed {
		t.Error("no batch was the tensor's own memory, with its sums")
	}
}

func TestAStreamsErrorIsMarkedAsTheCallers(t *testing.T) {
	stream := shard.Stream(func(io.Writer) error { return fault.ErrCorrupt }, nil)
	var last error
	for _, err := range newFeed(t, newState(t, shard.State{"s": stream}, alone)).Batches(t.Context(), pool.New(testBuffer, 0), false) {
		last = err
	}
	if !errors.Is(last, fault.ErrCorrupt) || !fault.IsCallback(last) {
		t.Errorf("got %v", last)
	}
}
