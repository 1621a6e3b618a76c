package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/shard"
)

// Train is a whole training loop. It joins the run, restores the latest checkpoint, calls train
// for each later step, saves and stops as cfg.Schedule says, and closes the job. The first step
// of a new run is 1. It calls state for each save and restore:
//
//	func() shard.State { return shard.Of(trainer) }
//
// It returns nil once [Schedule.LastStep] has committed, and [ErrStopped] once an earlier step
// has, at which the job was told to stop. Any error ends it, and a step that fails is not saved.
//
// It restores as with [Config.StrictRestore], since it could not report what was left out. For
// metrics, rollbacks or another [Mode], write the loop yourself with [Join] and [Job.Due].
func Train(ctx context.Context, cfg Config, state func() shard.State, train func(ctx context.Context, step int64) error) (err error) {
	switch {
	case state == nil || train == nil:
		return errors.New("train: it needs both a state and a function that trains one step")
	case !cfg.rules().EverSaves():
		return errors.New("train: the Schedule asks for no save: set its EverySteps or Every, and its LastStep")
	}
	cfg.StrictRestore = true
	job, err := Join(ctx, cfg)
	if err != nil {
		return err
	}
	var stopped error // It is reported only if the last save commits.
	defer func() {
		err = errors.Join(err, job.Close())
		if err == nil {
			err = stopped
		}
	}()
	last, err := job.trainUntilStopped(ctx, state, train)
	if why := job.WhyStopped(); why != "" && why != StopLastStep {
		stopped = fmt.Errorf("%w (%s) after step %d, which is saved", ErrStopped, why, last)
	}
	return err
}

func (j *Job) trainUntilStopped(ctx context.Context, state func() shard.State, train func(context.Context, int64) error) (step int64, err error) {
	from, _, err := j.Restore(ctx, state())
	if err != nil || j.cfg.rules().Finished(from.Step) {
		return from.Step, err
	}
	for step = from.Step + 1; ctx.Err() == nil; step++ {
		if err := train(ctx, step); err != nil {
			return step, fmt.Errorf("step %d: %w", step, err)
		}
		due, err := j.Due(ctx, step)
		if err == nil && due.Save {
			_, err = j.SaveWith(ctx, step, state(), SaveOptions{LocalOnly: due.LocalOnly})
		}
		if err != nil || due.Stop {
			return step, err
		}
	}
	return step, context.Cause(ctx)
}
