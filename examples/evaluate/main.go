// Evaluate follows a run of examples/train, scores each checkpoint as it commits,
// and records the score on it, where retention's Best rule can use it.
//
//	evaluate -store /tmp/run -until 200
//
// It opens the run and does not join it, so the job is not disturbed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/model"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

func main() {
	store := flag.String("store", "", "directory, or Blob or S3 `URL`, that holds the checkpoints (required)")
	until := flag.Int64("until", 0, "exit after scoring this step or a later one; 0 for never")
	flag.Parse()
	if *store == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := follow(context.Background(), *store, *until); err != nil {
		log.Fatal(err)
	}
}

func follow(ctx context.Context, location string, until int64) error {
	store, err := open.URL(ctx, location)
	if err != nil {
		return err
	}
	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{})
	if err != nil {
		return err
	}
	for ckpt, err := range run.Follow(ctx, 200*time.Millisecond) {
		if err != nil {
			return err
		}
		accuracy, err := score(ctx, run, checkpoint.WithID(ckpt.ID))
		if errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, checkpoint.ErrGone) {
			continue // the job pruned it first
		} else if err != nil {
			return err
		}
		fmt.Printf("step %d accuracy %.3f\n", ckpt.Step, accuracy)
		if until > 0 && ckpt.Step >= until {
			return nil
		}
	}
	return ctx.Err()
}

func score(ctx context.Context, run *checkpoint.Run, which checkpoint.Selector) (accuracy float64, err error) {
	snapshot, err := run.Open(ctx, which)
	if err != nil {
		return 0, err
	}
	// Until then it is pinned, so the score is recorded before any prune.
	defer func() { err = errors.Join(err, snapshot.Close()) }()

	// The whole model, however many ranks saved it, and none of the optimiser.
	m := model.New(0, 1)
	if err := snapshot.Load(ctx, shard.State{"weights": m.State()["weights"]}); err != nil {
		return 0, err
	}
	accuracy = m.Accuracy()
	_, err = run.SetMetrics(ctx, which, map[string]float64{"accuracy": accuracy})
	return accuracy, err
}
