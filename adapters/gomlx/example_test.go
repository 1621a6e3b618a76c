package gomlx_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gomlx/gomlx/ml/model"

	"github.com/cairnckpt/cairn/adapters/gomlx"
	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier/dir"
)

// A job saves a model, and a server loads it. The example directory has a whole
// trainer, with Restore and Attach.
func Example() {
	ctx := context.Background()
	path, err := os.MkdirTemp("", "cairn")
	check(err)
	defer func() { check(os.RemoveAll(path)) }()
	store, err := dir.Open(path, dir.Options{})
	check(err)

	trained := model.NewStore()
	trained.VariableWithValue("/dense/weights", []float32{1, 2, 3})
	trained.SetParam("/seed", int64(42))
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: store, FastResume: true})
	check(err)
	_, err = gomlx.Save(ctx, job, 100, trained, nil, checkpoint.SaveOptions{})
	check(err)
	check(job.Close())

	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{ReadOnly: true})
	check(err)
	snapshot, err := run.Open(ctx, checkpoint.Latest())
	check(err)
	served := model.NewStore()
	check(gomlx.Load(ctx, snapshot, served, nil))
	check(snapshot.Close())

	seed, _ := served.GetParam("/seed")
	fmt.Printf("%v, seed %T %[2]v\n", served.GetVariable("/dense/weights").MustValue().Value(), seed)
	// Output: [1 2 3], seed int64 42
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
