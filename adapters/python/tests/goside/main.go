// Goside is the Go trainer that the tests exchange checkpoints with. It restores the run in the
// store that it is given, prints what it has loaded, changes every value, and saves the next step.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/dir"
)

type trainer struct {
	Model struct {
		Weight []float32 `cairn:"weight,shape=2*3"`
		Half   []uint16  `cairn:"half,bf16"`
	} `cairn:"model"`
	Tokens int64  `cairn:"tokens"`
	Phase  string `cairn:"phase"`
}

type settings struct {
	Rate   float64 `json:"rate"`
	Layers []int   `json:"layers"`
}

func main() {
	if err := train(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func train(ctx context.Context, path string) error {
	store, err := dir.Open(path, dir.Options{})
	if err != nil {
		return err
	}
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: store, StrictRestore: true})
	if err != nil {
		return err
	}
	defer job.Abort()
	var t trainer
	var s settings
	t.Model.Weight, t.Model.Half = make([]float32, 6), make([]uint16, 1)
	state := shard.Merge(shard.Of(&t), shard.State{"settings": shard.JSON(&s)})
	from, _, err := job.Restore(ctx, state)
	if err != nil {
		return err
	}
	fmt.Printf("%d %v %#x %d %s %v\n", from.Step, t.Model.Weight, t.Model.Half[0], t.Tokens, t.Phase, s)

	for i := range t.Model.Weight {
		t.Model.Weight[i] *= 2
	}
	t.Model.Half[0] ^= 0x8000
	t.Tokens, t.Phase, s = t.Tokens+1, "decay", settings{s.Rate / 2, append(s.Layers, 3)}
	if _, err := job.Save(ctx, from.Step+1, state); err != nil {
		return err
	}
	return job.Close()
}
