package gomlx

import (
	"context"
	"errors"
	"math"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/train"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

var (
	// ErrStopped ends a loop when the job is told to stop before its last step, as on
	// SIGTERM. The step has been saved: close the job, exit, and start it again later.
	// It is [checkpoint.ErrStopped].
	ErrStopped = checkpoint.ErrStopped
	// ErrFinished ends a loop that would train past [checkpoint.Schedule.LastStep], since
	// a GoMLX hook can end a loop only with an error. The run is complete: close the job.
	ErrFinished = errors.New("training has reached its last step")
)

// hookPriority runs Cairn's hooks late, so that a save includes what the other
// hooks did in its step.
const hookPriority = 1 << 20

// Attach makes a loop save whenever the job's [checkpoint.Schedule] says so, and
// at its end. A checkpoint's step is the model's global step, so with gradient
// accumulation the schedule counts updates and not batches. A step whose loss is
// NaN or infinite is never saved.
//
// At the schedule's LastStep, RunSteps and RunToGlobalStep return nil if they were to end
// there anyway. Otherwise they give [ErrFinished], as RunEpochs always does, and the loop's
// OnEnd hooks do not run. A model that has already reached LastStep is neither trained nor saved.
//
// The context and extra are used for as long as the loop runs. If extra is from
// [shard.Of], change its slices in place: once one is replaced, a save gives [shard.ErrInvalid].
func Attach(ctx context.Context, job *checkpoint.Job, loop *train.Loop, extra shard.State) {
	h := &hooks{job: job, loop: loop, extra: extra}
	loop.OnStart("cairn", hookPriority, func(*train.Loop, train.Dataset) error { return h.start(ctx) })
	loop.OnStep("cairn", hookPriority, func(_ *train.Loop, metrics []*tensors.Tensor) error { return h.step(ctx, metrics[0]) })
	loop.OnEnd("cairn", hookPriority, func(*train.Loop, []*tensors.Tensor) error { return h.end(ctx) })
}

// hooks is what [Attach] adds to a loop.
type hooks struct {
	job   *checkpoint.Job
	loop  *train.Loop
	extra shard.State

	seen    int64 // the last global step that the loop has started from or reached
	stored  int64 // the last global step that was saved, and not as local-only
	endStep int   // the loop's EndStep as it started, which is -1 in RunEpochs
}

func (h *hooks) start(ctx context.Context) error {
	h.seen = h.loop.Trainer.GlobalStep()
	h.stored, h.endStep = h.seen, h.loop.EndStep
	if h.seen > 0 && h.loop.LoopStep == 0 {
		return errors.New("the loop was made before the model was restored: call Restore before train.NewLoop")
	}
	// What cannot be saved should fail now, and not hours later.
	_, err := describe(h.loop.Trainer.Store(), h.extra)
	err = errors.Join(err, checkExtra(h.extra))
	if err != nil || h.seen == 0 {
		return err
	}
	// Only Due knows whether the step that was restored is the last.
	due, err := h.job.Due(ctx, h.seen)
	switch {
	case err != nil || !due.Stop:
		return err
	case h.job.WhyStopped() == checkpoint.StopLastStep:
		return ErrFinished
	}
	return h.obey(ctx, due) // Due asks only once for the save that goes with a stop.
}

func (h *hooks) step(ctx context.Context, batchLoss *tensors.Tensor) error {
	// The loop fails on such a loss, but only after it has run its hooks.
	loss := shapes.ConvertTo[float64](batchLoss.Value())
	step := h.loop.Trainer.GlobalStep()
	if step == h.seen || math.IsNaN(loss) || math.IsInf(loss, 0) {
		return nil
	}
	h.seen = step
	due, err := h.job.Due(ctx, step)
	if err != nil {
		return err
	}
	return h.obey(ctx, due)
}

func (h *hooks) end(ctx context.Context) error {
	return h.obey(ctx, checkpoint.Due{Save: h.seen != h.stored})
}

// obey saves if that is due, and returns an error if the loop must be ended.
func (h *hooks) obey(ctx context.Context, due checkpoint.Due) error {
	if due.Save {
		if _, err := Save(ctx, h.job, h.seen, h.loop.Trainer.Store(), h.extra, checkpoint.SaveOptions{LocalOnly: due.LocalOnly}); err != nil {
			return err
		}
		if !due.LocalOnly {
			h.stored = h.seen
		}
	}
	switch {
	case !due.Stop:
		return nil
	case h.job.WhyStopped() != checkpoint.StopLastStep:
		return ErrStopped
	case h.loop.LoopStep+1 == h.endStep:
		return nil // The loop ends by itself, and so returns its metrics and runs its OnEnd hooks.
	}
	return ErrFinished
}
