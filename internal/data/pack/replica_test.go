package pack

import (
	"bytes"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

func TestReplicasWriteEachByteOnceInEvenShares(t *testing.T) {
	for _, size := range []int{1, testChunk, 7*testChunk + 5} {
		for _, world := range []int{1, 3, 16} {
			w := noise(size)
			got := make([]byte, size)
			var chunks []int // by rank
			total := 0
			for rank := range world {
				feed := newFeed(t, newState(t, shard.State{"w": shard.Slice(w)}, Options{Rank: rank, World: world, ChunkSize: testChunk}))
				parts, err := format.DecodeLayout(nil, feed.Layout)
				if err != nil {
					t.Fatal(err)
				}
				total += copy(got[parts[0].Region.Skip:], readAll(t, feed))
				chunks = append(chunks, len(feed.Chunks))
			}
			if !bytes.Equal(got, w) || total != size || slices.Max(chunks)-slices.Min(chunks) > 1 {
				t.Errorf("%d ranks wrote %d of %d bytes, in %v chunks", world, total, size, chunks)
			}
		}
	}
}

func TestWitnessesAgreeOnlyForEqualReplicas(t *testing.T) {
	witness := func(rank int, data shard.Data) format.Witness {
		opts := Options{Rank: rank, World: 2, ChunkSize: testChunk, CheckReplicas: true}
		return newFeed(t, newState(t, shard.State{"w": shard.Replicated(data, data.Size())}, opts)).Info.Witnesses[0]
	}
	w := noise(1000)
	first := witness(0, shard.Mem(w))
	if same := witness(1, shard.Device(shard.U8, len(w), bytes.NewReader(w), nil)); same != first {
		t.Errorf("equal replicas have the witnesses %v and %v", first, same)
	}
	w[999]++
	if other := witness(1, shard.Mem(w)); other.Piece != first.Piece || other.Sum == first.Sum {
		t.Errorf("replicas that differ have the witnesses %v and %v", first, other)
	}
}
