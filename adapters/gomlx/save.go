package gomlx

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// ErrStopped ends a loop when the job's schedule says to stop, as on SIGTERM.
// The step has been saved: close the job and exit.
var ErrStopped = errors.New("training was asked to stop")

const (
	paramsName    = "gomlx.params"
	trainableAttr = "trainable"
	metricsScope  = "/metrics/"

	// hookPriority runs Cairn's hooks late, so that a save includes what the other
	// hooks did in its step.
	hookPriority = 1 << 20
)

// Attach makes a loop save whenever the job's [checkpoint.Schedule] says so, and
// at its end. A checkpoint's step is the model's global step, so with gradient
// accumulation the schedule counts updates and not batches. A step whose loss is
// NaN or infinite is never saved.
//
// The context and extra are used for as long as the loop runs.
func Attach(ctx context.Context, job *checkpoint.Job, loop *train.Loop, extra shard.State) {
	var seen int64   // the last global step that was offered to Due
	var stored int64 // the last global step that was saved, and not as local-only
	save := func(step int64, localOnly bool) error {
		_, err := Save(ctx, job, step, loop.Trainer.Store(), extra, checkpoint.SaveOptions{LocalOnly: localOnly})
		if err == nil && !localOnly {
			stored = step
		}
		return err
	}
	loop.OnStart("cairn", hookPriority, func(*train.Loop, train.Dataset) error {
		seen = loop.Trainer.GlobalStep()
		stored = seen
		if seen > 0 && loop.LoopStep == 0 {
			return errors.New("the loop was made before the model was restored: call Restore before train.NewLoop")
		}
		_, err := describe(loop.Trainer.Store(), extra) // fail now, and not hours later
		return err
	})
	loop.OnStep("cairn", hookPriority, func(_ *train.Loop, metrics []*tensors.Tensor) error {
		// The loop fails on such a loss, but only after it has run its hooks.
		loss := shapes.ConvertTo[float64](metrics[0].Value())
		step := loop.Trainer.GlobalStep()
		if step == seen || math.IsNaN(loss) || math.IsInf(loss, 0) {
			return nil
		}
		seen = step
		due, err := job.Due(ctx, step)
		if err == nil && due.Save {
			err = save(step, due.LocalOnly)
		}
		if err == nil && due.Stop {
			return ErrStopped
		}
		return err
	})
	loop.OnEnd("cairn", hookPriority, func(*train.Loop, []*tensors.Tensor) error {
		if seen == stored {
			return nil
		}
		return save(seen, false)
	})
}

// Save is [checkpoint.Job.SaveWith] for a model, for a trainer that has its own
// loop. Call it between steps. It refuses [checkpoint.ModeBorrow], since GoMLX frees
// a variable's tensor in the next step.
func Save(ctx context.Context, job *checkpoint.Job, step int64, store *model.Store, extra shard.State, opts checkpoint.SaveOptions) (checkpoint.ID, error) {
	if opts.Mode == checkpoint.ModeBorrow {
		return checkpoint.ID{}, fmt.Errorf("%w: GoMLX tensors cannot be borrowed past a step: use Sync or Copy", shard.ErrInvalid)
	}
	state, err := describe(store, extra)
	if err != nil {
		return checkpoint.ID{}, err
	}
	return job.SaveWith(ctx, step, state, opts)
}

// describe returns a state that is valid until the model's next step.
func describe(store *model.Store, extra shard.State) (shard.State, error) {
	state, err := newState(extra, new(encodeParams(store)))
	if err != nil {
		return nil, err
	}
	for v := range store.IterVariables() {
		if strings.HasPrefix(v.Path(), metricsScope) || !v.HasValue() {
			continue
		}
		tensor, err := v.Value()
		if err != nil {
			return nil, err
		}
		value, err := tensorValue(tensor)
		if err != nil {
			return nil, fmt.Errorf("variable %q: %w", v.Path(), err)
		}
		// Without the flag the generator's state would come back trainable, and drift.
		state[v.Path()] = value.WithAttr(trainableAttr, strconv.FormatBool(v.Trainable))
	}
	return state, nil
}

// newState returns a state that has the hyperparameters and extra, and no variables yet.
func newState(extra shard.State, params *map[string]param) (shard.State, error) {
	state := shard.State{paramsName: shard.JSON(params)}
	for name, value := range extra {
		if name == paramsName || isVariable(name) {
			return nil, fmt.Errorf("%w: the extra value %q needs a name that is not %q and does not start with a slash", shard.ErrInvalid, name, paramsName)
		}
		state[name] = value
	}
	return state, nil
}

func isVariable(name string) bool { return strings.HasPrefix(name, "/") }
