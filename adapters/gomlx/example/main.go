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
	location := flag.String("store", "", "directory or Blob `URL` that holds the checkpoints (required)")
	spool := flag.String("spool", "", "`directory` on a fast local disk")
	steps := flag.Int("steps", 2000, "the step to train to")
	every := flag.Int64("every", 200, "steps between saves")
	flag.Parse()
	if *location == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background(), *location, *spool, *steps, *every); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, location, spool string, steps int, every int64) (err error) {
	store, err := open.URL(ctx, location)
	if err != nil {
		return err
	}
	job, err := checkpoint.Join(ctx, checkpoint.Config{
		Store:      store,
		Spool:      spool,
		FastResume: true,
		Keep:       retention.Policy{Last: 3},
		Schedule:   checkpoint.Schedule{LastStep: int64(steps), EverySteps: every, Signals: []os.Signal{syscall.SIGTERM}},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Close()) }()

	backend, err := compute.NewWithConfig("go")
	if err != nil {
		return err
	}
	variables := model.NewStore()
	variables.SetParams(map[string]any{optimizer.ParamLearningRate: 0.01, model.ParamInitialSeed: int64(42)})
	data := newDataset()
	extra := shard.State{"data": shard.Binary(data.source)}

	from, found, err := gomlx.Restore(ctx, job, variables, extra)
	if err != nil {
		return err
	}
	if found {
		fmt.Println("resumed from step", from.Step)
	} else {
		fmt.Println("fresh run")
		if err := variables.SetRNGStateFromSeed(42); err != nil {
			return err
		}
	}

	trainer := train.NewTrainer(backend, variables, network, loss.MeanSquaredError, optimizer.Adam().Done(), nil, nil)
	loop := train.NewLoop(trainer)
	gomlx.Attach(ctx, job, loop, extra)
	loop.OnStep("report", 0, reportLoss)
	if _, err := loop.RunToGlobalStep(data, steps); err != nil && !errors.Is(err, gomlx.ErrStopped) {
		return err
	}
	sum, err := digest(variables)
	if err != nil {
		return err
	}
	fmt.Printf("step %d digest %x\n", trainer.GlobalStep(), sum)
	return nil
}
