package main

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/checkpointtest"
	"github.com/cairnckpt/cairn/shard"
)

func TestEndsAsIfTheBatchHadNeverBeenThere(t *testing.T) {
	// With the slow store, nothing has committed by the time that the ranks want to go back.
	for name, delay := range map[string]time.Duration{"fast store": 0, "slow store": 10 * time.Second} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var cluster checkpointtest.Cluster
				time.AfterFunc(delay, cluster.HoldUploads())
				var out strings.Builder
				peers := newGroup()
				must(t, cluster.Run(t.Context(), world, func(ctx context.Context, cfg checkpoint.Config) error {
					return train(ctx, cfg, peers, &out)
				}))
				if strings.Count(out.String(), "rolled back") != 1 || !strings.Contains(out.String(), "to step 20, and will skip batch 29") {
					t.Errorf("want one rollback, to step 20, in:\n%s", &out)
				}

				run, err := checkpoint.OpenRun(t.Context(), cluster.Store(), checkpoint.RunOptions{})
				must(t, err)
				snapshot, err := run.Open(t.Context(), checkpoint.Latest())
				must(t, err)
				got := newModel()
				must(t, snapshot.Load(t.Context(), shard.Of(got)))
				must(t, snapshot.Close())
				if want := unpoisoned(t); *got != *want {
					t.Errorf("got %+v, want %+v", got, want)
				}
			})
		})
	}
}

// unpoisoned trains without Cairn, and without the bad batch.
func unpoisoned(t *testing.T) *model {
	m := newModel()
	for range lastStep {
		m.Batch++
		if m.Batch == poisonedBatch {
			m.Batch++
		}
		peers := newGroup()
		for rank := 1; rank < world; rank++ {
			peers[rank][0] <- m.gradient(rank)
		}
		mean, err := peers.average(t.Context(), 0, m.gradient(0))
		must(t, err)
		m.update(mean)
	}
	return m
}

func TestRunsOnADirectory(t *testing.T) {
	var out strings.Builder
	must(t, run(t.Context(), &out))
	if !strings.Contains(out.String(), "rolled back") || !strings.Contains(out.String(), "step 60: saved") {
		t.Errorf("want a rollback and a last save in:\n%s", &out)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
