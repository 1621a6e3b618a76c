package gomlx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gomlx/gomlx/ml/model"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

const (
	paramsName    = "gomlx.params"
	trainableAttr = "trainable"
	metricsScope  = "/metrics/"
)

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

// checkExtra finds what the first save would refuse, such as a field that [shard.Of] cannot keep.
func checkExtra(extra shard.State) (err error) {
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		check := extra[name].Check
		if check == nil {
			continue
		}
		if why := check(); why != nil {
			err = errors.Join(err, fmt.Errorf("%w: the extra value %q: %w", shard.ErrInvalid, name, why))
		}
	}
	return err
}

func isVariable(name string) bool { return strings.HasPrefix(name, "/") }
