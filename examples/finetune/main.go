// Finetune starts a run from published safetensors weights, which have another
// name and may have another float type. It runs on any number of ranks.
//
//	finetune -from model.safetensors -tensor classifier.weight -store /tmp/tuned
//
// The tensor is 10 by 64, like the "weights" that `cairn export` writes for a
// run of examples/train.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/model"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
	"github.com/cairnckpt/cairn/tier/open"
)

func main() {
	from := flag.String("from", "", "`path` of a safetensors file, index or directory (required)")
	tensor := flag.String("tensor", "classifier.weight", "the `name` of the weights there")
	store := flag.String("store", "", "directory or Blob `URL` that holds the checkpoints (required)")
	steps := flag.Int64("steps", 100, "the step to train to")
	flag.Parse()
	if *from == "" || *store == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background(), *from, *tensor, *store, *steps); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path, tensor, location string, steps int64) (err error) {
	store, err := open.URL(ctx, location)
	if err != nil {
		return err
	}
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: store, FastResume: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Close()) }()

	// Restore comes first, or each restart would go back to the published weights.
	m := model.New(job.Rank(), job.World())
	state := m.State()
	from, found, err := job.Restore(ctx, state)
	if err != nil {
		return err
	}
	if found {
		fmt.Println("resumed from step", from.Step)
	} else {
		// A rename is a map key. What is left out, here Adam's moments, stays as it is.
		if err := warmStart(ctx, path, shard.State{tensor: shard.Converted(state["weights"])}); err != nil {
			return err
		}
		fmt.Println("started from", path)
	}

	for step := from.Step + 1; step <= steps; step++ {
		loss := m.Train(step)
		if step%50 == 0 || step == steps {
			if _, err := job.Save(ctx, step, state); err != nil {
				return err
			}
			fmt.Printf("rank %d step %d loss %.4f\n", job.Rank(), step, loss)
		}
	}
	return nil
}

// warmStart reads only this rank's rows. A [checkpoint.Snapshot] of another run
// has the same Load.
func warmStart(ctx context.Context, path string, state shard.State) error {
	files, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(files.Load(ctx, state), files.Close())
}
