package gomlx

import (
	"context"
	"errors"
	"fmt"

	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// Restore is [checkpoint.Job.Restore] for a model. It creates or replaces every
// variable and hyperparameter that was saved, and leaves any others. Call it
// before train.NewLoop, which reads the global step.
//
// [checkpoint.Restored.Unloaded] has the extra values that were saved and not asked
// for. It never has a variable, even one that the model no longer uses.
//
// The store is changed only once every rank has verified all that it read.
func Restore(ctx context.Context, job *checkpoint.Job, store *model.Store, extra shard.State) (from checkpoint.Restored, found bool, err error) {
	var saved contents
	from, found, err = job.RestoreFunc(ctx, func(ctx context.Context, snapshot *checkpoint.Snapshot) (err error) {
		saved, err = read(ctx, snapshot, store, extra)
		return err
	})
	if err != nil {
		return from, found, err
	}
	if !found {
		return from, false, checkExtra(extra)
	}
	return from, true, saved.apply(store)
}

// Load is [Restore] without a job: for evaluation or serving, or within
// [checkpoint.Job.RollbackFunc]. The source is typically a [checkpoint.Snapshot].
// It loads the global step and the optimiser too, so fine-tune with [WarmStart].
func Load(ctx context.Context, src shard.Source, store *model.Store, extra shard.State) error {
	saved, err := read(ctx, src, store, extra)
	if err != nil {
		return err
	}
	return saved.apply(store)
}

// contents is a checkpoint that has been read, and not yet given to a store.
type contents struct {
	variables []variable
	params    map[string]any
}

type variable struct {
	path      string
	tensor    *tensors.Tensor
	trainable bool
}

// read makes a tensor for each variable that src has, and loads it. It cannot start
// from the store's variables, because a new store has none until its first step.
func read(ctx context.Context, src shard.Source, store *model.Store, extra shard.State) (c contents, err error) {
	var params map[string]param
	state, err := newState(extra, &params)
	if err != nil {
		return c, err
	}
	for _, entry := range src.Entries() {
		if !isVariable(entry.Name) {
			continue
		}
		shape, ok := shapeOf(entry)
		if !ok {
			err = errors.Join(err, fmt.Errorf("%w: %q is not a tensor of a type that GoMLX has", shard.ErrMismatch, entry.Name))
			continue
		}
		if v := store.GetVariable(entry.Name); v != nil && !v.Shape().Equal(shape) {
			err = errors.Join(err, fmt.Errorf("%w: %q is %s in the model, and was saved as %s", shard.ErrMismatch, entry.Name, v.Shape(), shape))
			continue
		}
		tensor := tensors.FromShape(shape)
		c.variables = append(c.variables, variable{entry.Name, tensor, entry.Attrs[trainableAttr] == "true"})
		state[entry.Name] = tensorAs(entry.DType, tensor)
	}
	if err == nil {
		err = src.Load(ctx, state)
	}
	if err == nil {
		c.params, err = decodeParams(params, store)
	}
	return c, err
}

func (c contents) apply(store *model.Store) error {
	for _, saved := range c.variables {
		var err error
		v := store.GetVariable(saved.path)
		if v == nil {
			v, err = store.CreateVariable(saved.path, saved.tensor)
		} else { // CreateVariable would keep the old value
			err = v.SetValue(saved.tensor)
		}
		if err != nil {
			return fmt.Errorf("variable %q: %w", saved.path, err)
		}
		v.SetTrainable(saved.trainable)
	}
	store.SetParams(c.params)
	return nil
}
