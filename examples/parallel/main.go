// Parallel trains with tensor and data parallelism and a flat, ZeRO-style
// optimiser, and resumes in whatever layout it is given next:
//
//	parallel -store /tmp/run -tensor 2 -data 2 -steps 20
//	parallel -store /tmp/run -tensor 3 -data 3 -steps 40
//
// The ranks are goroutines, so that it needs no collective library. To Cairn
// they are like any others. See rank.go for how they describe their state.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier/open"
)

func main() {
	var l layout
	store := flag.String("store", "", "directory, or Blob or S3 `URL`, that holds the checkpoints (required)")
	flag.IntVar(&l.tensor, "tensor", 2, "how many ways each matrix is cut, from 1 to 12")
	flag.IntVar(&l.data, "data", 2, "how many replicas each cut has")
	steps := flag.Int64("steps", 20, "the step to train to")
	flag.Parse()
	if *store == "" || l.tensor < 1 || l.tensor > hidden || l.data < 1 {
		flag.Usage()
		os.Exit(2)
	}
	from, err := run(context.Background(), *store, l, *steps)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d x %d ranks went from step %d to step %d\n", l.tensor, l.data, from, max(from, *steps))
}

// run trains to a step and saves it. It returns the step that it resumed from.
func run(ctx context.Context, location string, l layout, last int64) (from int64, err error) {
	store, err := open.URL(ctx, location)
	if err != nil {
		return 0, err
	}
	ranks, jobs := make([]*rank, l.world()), make([]*checkpoint.Job, l.world())
	defer func() {
		err = errors.Join(err, l.each(func(n int) error {
			if jobs[n] == nil {
				return nil
			}
			return jobs[n].Close()
		}))
	}()
	err = l.each(func(n int) (err error) {
		ranks[n] = newRank(l, n)
		jobs[n], err = checkpoint.Join(ctx, checkpoint.Config{Store: store, FastResume: true, Rank: n, World: l.world(), CheckReplicas: true})
		if err != nil {
			return err
		}
		restored, _, err := jobs[n].Restore(ctx, ranks[n].state())
		if n == 0 {
			from = restored.Step
		}
		return err
	})
	if err != nil || from >= last {
		return from, err
	}

	for range last - from {
		step(ranks)
	}
	return from, l.each(func(n int) error {
		_, err := jobs[n].Save(ctx, last, ranks[n].state())
		return err
	})
}

// each runs f for all ranks at once.
func (l layout) each(f func(rank int) error) error {
	errs := make([]error, l.world())
	var wg sync.WaitGroup
	for n := range errs {
		wg.Go(func() { errs[n] = f(n) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
