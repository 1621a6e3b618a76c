package pack

import (
	"fmt"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

func TestSizeIsWhatARankWrites(t *testing.T) {
	state := shard.State{"own": shard.PerRank(shard.Slice(make([]float32, 77)))}
	for i := range 20 {
		state[fmt.Sprint("replicated", i)] = shard.Slice(make([]float32, 37*i))
	}
	for rank := range 3 {
		opts := Options{Rank: rank, World: 3, ChunkSize: 256}
		packed, err := New(state, opts)
		if err != nil {
			t.Fatal(err)
		}
		if got := Size(state, opts); got != packed.size {
			t.Errorf("rank %d: Size is %d, and the shard has %d bytes", rank, got, packed.size)
		}
	}
}
