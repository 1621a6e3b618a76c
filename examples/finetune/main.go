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
	"io"
	"log"
	"os"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/model"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
	"github.com/cairnckpt/cairn/shard/warm"
	"github.com/cairnckpt/cairn/tier/open"
)

func main() {
	from := flag.String("from", "", "`path` of a safetensors file, index or directory (required)")
	tensor := flag.String("tensor", "classifier.weight", "the `name` of the weights there")
	store := flag.String("store", "", "directory, or Blob or S3 `URL`, that holds the checkpoints (required)")
	steps := flag.Int64("steps", 100, "the step to train to")
	flag.Parse()
	if *from == "" || *store == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background(), os.Stdout, *from, *tensor, *store, *steps); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, path, tensor, location string, steps int64) (err error) {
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
		fmt.Fprintln(out, "resumed from step", from.Step)
	} else {
		report, err := warmStart(ctx, path, tensor, state)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "started from %s: %v\n", path, report)
	}

	for step := from.Step + 1; step <= steps; step++ {
		loss := m.Train(step)
		if step%50 == 0 || step == steps {
			if _, err := job.Save(ctx, step, state); err != nil {
				return err
			}
			fmt.Fprintf(out, "rank %d step %d loss %.4f\n", job.Rank(), step, loss)
		}
	}
	return nil
}

// warmStart reads only this rank's rows. A [checkpoint.Snapshot] of another run
// would serve as the source just as well.
func warmStart(ctx context.Context, path, tensor string, state shard.State) (warm.Report, error) {
	files, err := safetensors.Open(path)
	if err != nil {
		return warm.Report{}, err
	}
	// Adam's moments are not published, so they get no name and stay as they are.
	names := map[string]string{"weights": tensor}
	report, err := warm.Start(ctx, files, state, warm.Options{
		Rename:  func(name string) string { return names[name] },
		Convert: true,
	})
	return report, errors.Join(err, files.Close())
}
