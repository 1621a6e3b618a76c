package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

// heldOutLoss is the metric that the evaluator records, and that the job keeps its best by.
const heldOutLoss = "held_out_loss"

// evaluate scores checkpoints as they commit, up to the last step. It opens the run and does
// not join it, so the job is not disturbed.
func evaluate(ctx context.Context, opts options) error {
	store, err := open.URL(ctx, opts.store)
	if err != nil {
		return err
	}
	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{})
	if err != nil {
		return err
	}
	fmt.Println("waiting for checkpoints in", store)
	heldOut := corpus(2, 1000)
	for ckpt, err := range run.Follow(ctx, 100*time.Millisecond) {
		if err != nil {
			return err
		}
		loss, err := score(ctx, run, checkpoint.WithID(ckpt.ID), heldOut)
		if errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, checkpoint.ErrGone) {
			continue // The job pruned it first.
		} else if err != nil {
			return err
		}
		fmt.Printf("scored step %d, held-out loss %.4f\n", ckpt.Step, loss)
		if ckpt.Step >= opts.steps {
			break
		}
	}
	best, err := run.Find(ctx, checkpoint.Lowest(heldOutLoss))
	if err != nil {
		return err
	}
	fmt.Printf("the best is step %d, held-out loss %.4f\n", best.Step, best.Metrics[heldOutLoss])
	return nil
}

func score(ctx context.Context, run *checkpoint.Run, which checkpoint.Selector, samples []sample) (loss float64, err error) {
	snapshot, err := run.Open(ctx, which)
	if err != nil {
		return 0, err
	}
	// The snapshot pins the checkpoint until it is closed. The score is recorded before that,
	// or a prune in between could remove the best checkpoint as one that has no score.
	defer func() { err = errors.Join(err, snapshot.Close()) }()

	m := newModel()
	if err := snapshot.Load(ctx, shard.Of(m).Prefixed("Model.")); err != nil {
		return 0, err
	}
	loss = m.meanLoss(samples)
	_, err = run.SetMetrics(ctx, which, map[string]float64{heldOutLoss: loss})
	return loss, err
}

func (m *model) meanLoss(samples []sample) (mean float64) {
	for _, s := range samples {
		loss, _ := m.forward(s)
		mean += float64(loss) / float64(len(samples))
	}
	return mean
}
