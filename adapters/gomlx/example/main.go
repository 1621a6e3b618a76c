// Example trains a small network with dropout and Adam on GoMLX's pure-Go
// backend. Kill it and run it again: it ends with the same digest.
//
//	go run ./example -store /tmp/run1 -steps 2000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"syscall"

	"github.com/gomlx/compute"
	_ "github.com/gomlx/compute/gobackend"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/loss"
	"github.com/gomlx/gomlx/ml/train/optimizer"

	"github.com/cairnckpt/cairn/adapters/gomlx"
	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

func main() {
	location := flag.String("store", "", "directory, or Blob or S3 `URL`, that holds the checkpoints (required)")
	spool := flag.String("spool", "", "`directory` on a fast local disk")
	steps := flag.Int("steps", 2000, "the step to train to")
	every := flag.Int64("every", 200, "steps between saves")
	stopStatus := flag.Int("stop-status", 0, "the exit `status` after SIGTERM; give one, such as 75, for which the scheduler restarts the job")
	flag.Parse()
	if *location == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	stopped, err := run(context.Background(), *location, *spool, *steps, *every)
	if err != nil {
		log.Fatal(err)
	}
	if stopped {
		os.Exit(*stopStatus)
	}
}

func run(ctx context.Context, location, spool string, steps int, every int64) (stopped bool, err error) {
	store, err := open.URL(ctx, location)
	if err != nil {
		return false, err
	}
	job, err := checkpoint.Join(ctx, checkpoint.Config{
		Store:      store,
		Spool:      spool,
		FastResume: true,
		Keep:       retention.Policy{Last: 3},
		Schedule:   checkpoint.Schedule{LastStep: int64(steps), EverySteps: every, Signals: []os.Signal{syscall.SIGTERM}},
	})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, job.Close()) }()

	backend, err := compute.NewWithConfig("go")
	if err != nil {
		return false, err
	}
	variables := model.NewStore()
	variables.SetParams(map[string]any{optimizer.ParamLearningRate: 0.01, model.ParamInitialSeed: int64(42)})
	data := newDataset()
	extra := shard.State{"data": shard.Binary(data.source)}

	from, found, err := gomlx.Restore(ctx, job, variables, extra)
	if err != nil {
		return false, err
	}
	if found {
		fmt.Println("resumed from step", from.Step)
	} else {
		fmt.Println("fresh run")
		if err := variables.SetRNGStateFromSeed(42); err != nil {
			return false, err
		}
	}

	trainer := train.NewTrainer(backend, variables, network, loss.MeanSquaredError, optimizer.Adam().Done(), nil, nil)
	loop := train.NewLoop(trainer)
	gomlx.Attach(ctx, job, loop, extra)
	loop.OnStep("report", 0, reportLoss)
	_, err = loop.RunToGlobalStep(data, steps)
	stopped = errors.Is(err, gomlx.ErrStopped)
	if err != nil && !stopped {
		return false, err
	}
	sum, err := digest(variables)
	if err != nil {
		return false, err
	}
	fmt.Printf("step %d digest %x\n", trainer.GlobalStep(), sum)
	return stopped, nil
}
