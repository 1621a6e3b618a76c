// Lm trains a small character-level language model on several processes, which
// average their gradients over TCP and share out the optimiser's state.
//
//	lm -store /tmp/lm -evaluate &
//	lm -store /tmp/lm -ranks 2 -steps 500
//	lm -store /tmp/lm -ranks 3
//
// Kill it at any time. On as many ranks it resumes bit for bit, and on any other
// number it still reads each sample once in each epoch. SIGTERM to any rank has
// them all save and exit with status 75, for which a scheduler is to restart them.
// Under a launcher such as srun, leave out -ranks and give every rank the same
// -addr.
//
// The parts that use Cairn are state.go, train.go and evaluate.go, and the tags
// on the types of model.go, adam.go and data.go.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"os"

	"github.com/cairnckpt/cairn/checkpoint"
)

// exitStopped is the status of a job that has saved, and has not finished.
const exitStopped = 75

type options struct {
	store, spool, addr string
	steps, every       int64
	rate               float64
	trace              bool
}

func main() {
	var opts options
	flag.StringVar(&opts.store, "store", "", "directory, or Blob or S3 `URL`, that holds the checkpoints (required)")
	flag.StringVar(&opts.spool, "spool", "", "local `directory` that saves are written to first")
	flag.StringVar(&opts.addr, "addr", cmp.Or(os.Getenv("LM_ADDR"), "127.0.0.1:29517"), "`host:port` at which rank 0 listens; LM_ADDR sets the default")
	flag.Int64Var(&opts.steps, "steps", 1000, "the step to train to, or to evaluate to")
	flag.Int64Var(&opts.every, "every", 100, "the number of steps between saves")
	flag.Float64Var(&opts.rate, "rate", 0.003, "the learning rate")
	flag.BoolVar(&opts.trace, "trace", false, "print the numbers of the samples in each batch")
	ranks := flag.Int("ranks", 0, "start this many ranks on this machine, on a free port")
	evaluator := flag.Bool("evaluate", false, "follow the run and score its checkpoints, instead of training")
	flag.Parse()
	if opts.store == "" || opts.steps < 1 || *ranks < 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	var err error
	switch ctx := context.Background(); {
	case *evaluator:
		err = evaluate(ctx, opts)
	case *ranks > 0:
		err = launch(ctx, *ranks)
	default:
		err = train(ctx, opts)
	}
	if errors.Is(err, checkpoint.ErrStopped) {
		os.Exit(exitStopped)
	}
	if err != nil {
		log.Fatal(err)
	}
}
