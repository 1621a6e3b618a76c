package shard_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/cairnckpt/cairn/shard"
)

// A state points at the trainer's own variables. This rank holds rows 4 and 5
// of an embedding, and everything else whole.
func Example() {
	var (
		embedding = make([]float32, 2*3)
		dense     = make([]uint16, 3*3)
		cursor    struct{ Epoch, Batch int }
		rng       = rand.NewPCG(1, 2)
	)
	state := shard.State{
		"embedding": shard.Rows(shard.Mem(embedding), 4, 8, 3),
		"dense":     shard.Replicated(shard.Mem(dense).As(shard.BF16), 3, 3),
		"cursor":    shard.JSON(&cursor),
		"rng":       shard.PerRank(shard.Binary(rng)),
	}
	v := state["embedding"]
	fmt.Println(v.Pieces[0].Shape, "at", v.Pieces[0].Offset, "of", v.Shape)
	// Output: [2 3] at [4 0] of [8 3]
}

// The second of two ranks holds elements 5 to 9 of a ZeRO buffer: the end of
// the weight, the bias, and one element of padding.
func ExampleFlatState() {
	params := []shard.Param{{Name: "weight", Shape: []int{3, 2}}, {Name: "bias", Shape: []int{3}}}
	state := shard.FlatState(shard.Mem(make([]float32, 5)), 5, params)
	for _, p := range params {
		piece := state[p.Name].Pieces[0]
		fmt.Printf("%s: %d after the first %d\n", p.Name, shard.F32.Len(piece.Data.Size()), piece.Skip)
	}
	// Output:
	// weight: 1 after the first 5
	// bias: 3 after the first 0
}
