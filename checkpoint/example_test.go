package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/dir"
)

func train(ctx context.Context, store tier.Store, spool string, steps int64) (err error) {
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: store, Spool: spool, FastResume: true, Keep: retention.Policy{Last: 2}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Close()) }()

	weights := make([]float32, 4)
	state := shard.State{"weights": shard.Slice(weights)}
	from, found, err := job.Restore(ctx, state)
	if err != nil {
		return err
	}
	fmt.Println("found:", found, "step:", from.Step, "weights:", weights)
	for step := from.Step + 1; step <= steps; step++ {
		weights[step%4]++
		if _, err := job.Save(ctx, step, state); err != nil {
			return err
		}
	}
	return nil
}

// A job is run twice, on another disk the second time, and then an evaluator
// reads what it saved.
func Example() {
	ctx := context.Background()
	root, err := os.MkdirTemp("", "cairn")
	check(err)
	defer func() { check(os.RemoveAll(root)) }()
	store, err := dir.Open(filepath.Join(root, "store"), dir.Options{})
	check(err)

	check(train(ctx, store, filepath.Join(root, "disk-a"), 3))
	check(train(ctx, store, filepath.Join(root, "disk-b"), 5))

	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{})
	check(err)
	snapshot, err := run.Open(ctx, checkpoint.Latest())
	check(err)
	entry := snapshot.Entries()[0]
	weights := make([]float32, entry.Shape[0])
	check(snapshot.Load(ctx, shard.State{entry.Name: shard.Slice(weights)}))
	check(snapshot.Close())
	fmt.Println("step", snapshot.Checkpoint().Step, entry.Name, entry.DType, weights)

	// Output:
	// found: false step: 0 weights: [0 0 0 0]
	// found: true step: 3 weights: [0 1 1 1]
	// step 5 weights F32 [1 2 1 1]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
