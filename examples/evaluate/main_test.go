package main

import (
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/model"
	"github.com/cairnckpt/cairn/tier/open"
)

func TestScoresALiveRun(t *testing.T) {
	ctx, location := t.Context(), t.TempDir()
	followed := make(chan error, 1)
	go func() { followed <- follow(ctx, location, 100) }()

	store, err := open.URL(ctx, location)
	must(t, err)
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: store, World: 1})
	must(t, err)
	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{ReadOnly: true})
	must(t, err)

	m := model.New(0, 1)
	for step := int64(1); step <= 100; step++ {
		if m.Train(step); step != 1 && step%50 != 0 {
			continue
		}
		id, err := job.Save(ctx, step, m.State())
		must(t, err)
		must(t, job.Wait(ctx, id))
		var ckpt checkpoint.Checkpoint
		for deadline := time.Now().Add(30 * time.Second); len(ckpt.Metrics) == 0 && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
			ckpt, err = run.Find(ctx, checkpoint.WithID(id))
			must(t, err)
		}
		if got, want := ckpt.Metrics["accuracy"], m.Accuracy(); got != want {
			t.Fatalf("step %d has accuracy %v, want %v", step, got, want)
		}
	}
	must(t, <-followed)
	must(t, job.Close())
	if m.Accuracy() < 0.9 {
		t.Errorf("the model reached an accuracy of only %v", m.Accuracy())
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
