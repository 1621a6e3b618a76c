package gomlx

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/optimizer"

	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/warm"
)

const (
	globalStepPath = "/" + optimizer.GlobalStepVariableName
	rngPath        = "/" + model.RNGStateVariableName
)

// WarmStart is [warm.Start] for a model: it gives a new model the weights of another, from a
// checkpoint or safetensors files. The options and the report name a variable by its
// path, such as "/hidden/dense/weights".
//
// It fills the variables that the store has, and creates none. GoMLX makes them when the model
// first runs, so call Trainer.EvalStep on one batch before. Variables that have no value yet are
// filled too, but one that has grown needs its initial value.
//
// The global step, the state of GoMLX's optimisers, the random number generator, the metrics, the
// hyperparameters and the trainable flags stay as they are, and are in no list of the report. Use
// [Load] to carry those over.
//
// A store with no weights gives [shard.ErrInvalid]. So does one whose global step is past 0, so
// that a relaunch cannot overwrite what [Restore] has loaded. After an error the store is
// unchanged, at the price of host memory for a second copy of the weights.
func WarmStart(ctx context.Context, src shard.Source, store *model.Store, opts warm.Options) (warm.Report, error) {
	weights, state, err := stage(store, opts.AllowResize)
	if err != nil {
		return warm.Report{}, fmt.Errorf("warm start: %w", err)
	}
	report, err := warm.Start(ctx, weightsOf(src), state, opts)
	if err != nil {
		return warm.Report{}, err
	}
	filled := slices.Clone(report.Loaded)
	for _, cut := range report.Cut {
		filled = append(filled, cut.Name)
		if weights[cut.Name].old == nil && hasGrown(cut) {
			err = errors.Join(err, fmt.Errorf("%w: %q has grown from %v to %v, and has no initial value for the new part: call Store.InitializeVariables first",
				shard.ErrInvalid, cut.Name, cut.From, cut.To))
		}
	}
	if err != nil {
		return warm.Report{}, fmt.Errorf("warm start: %w", err)
	}
	for _, name := range filled {
		weights[name].commit()
	}
	return report, nil
}

// weight is a variable and the tensor that may become its value.
type weight struct {
	variable  *model.Variable
	old, next *tensors.Tensor // Old is nil if the variable has no value yet.
}

// stage returns the store's weights by path, and a state that loads into their new tensors.
func stage(store *model.Store, keepValues bool) (map[string]weight, shard.State, error) {
	var paths []string
	for v := range store.IterVariables() {
		paths = append(paths, v.Path())
		if v.Path() != globalStepPath || !v.HasValue() {
			continue
		}
		tensor, err := v.Value()
		if err != nil {
			return nil, nil, err
		}
		if step := shapes.ConvertTo[int64](tensor.Value()); step > 0 {
			return nil, nil, fmt.Errorf("%w: the model has been trained to step %d: call WarmStart only if Restore has found nothing, and before any training step", shard.ErrInvalid, step)
		}
	}
	weights, state := map[string]weight{}, shard.State{}
	for v := range store.IterVariables() {
		if isTrainingState(v.Path(), paths) {
			continue
		}
		dtype, ok := elementTypes[v.DType()]
		if !ok {
			return nil, nil, fmt.Errorf("%w: variable %q: a tensor of %s cannot be loaded", shard.ErrInvalid, v.Path(), v.DType())
		}
		w, err := newWeight(v, keepValues)
		if err != nil {
			return nil, nil, fmt.Errorf("variable %q: %w", v.Path(), err)
		}
		weights[v.Path()], state[v.Path()] = w, tensorAs(dtype, w.next)
	}
	if len(weights) == 0 {
		return nil, nil, fmt.Errorf("%w: the store has no weights yet, since GoMLX makes them when the model first runs: call Trainer.EvalStep on one batch first", shard.ErrInvalid)
	}
	return weights, state, nil
}

func newWeight(v *model.Variable, keepValue bool) (w weight, err error) {
	w.variable = v
	if v.HasValue() {
		w.old, err = v.Value()
	}
	switch {
	case err != nil:
	case w.old != nil && keepValue:
		w.next, err = w.old.LocalClone()
	default:
		w.next = tensors.FromShape(v.Shape())
	}
	return w, err
}

// commit gives the variable its new value. It avoids SetValue, which frees the old value first,
// and so could fail with only some of the variables changed.
func (w weight) commit() {
	_ = w.variable.SetValuePreservingOld(w.next) // It fails only for an invalid variable, which stage refuses.
	if w.old != nil {
		_ = w.old.FinalizeAll() // A failure only wastes memory.
	}
}

func hasGrown(cut warm.Cut) bool {
	for d, n := range cut.To {
		if n > cut.From[d] {
			return true
		}
	}
	return false
}

// partOf is a source that lists only some of its entries.
type partOf struct {
	shard.Source
	entries []shard.Entry
}

func (p partOf) Entries() []shard.Entry { return p.entries }

// weightsOf hides a source's training state, which would bury the weights in reports and errors.
func weightsOf(src shard.Source) shard.Source {
	var names []string
	for _, e := range src.Entries() {
		names = append(names, e.Name)
	}
	return partOf{src, slices.DeleteFunc(slices.Clone(src.Entries()), func(e shard.Entry) bool {
		return e.Name == paramsName || isVariable(e.Name) && isTrainingState(e.Name, names)
	})}
}

// isTrainingState reports whether a variable, one of all, belongs to a run and not to its model.
// The trainable flag cannot tell: frozen layers and a batch norm's averages are not trainable either.
func isTrainingState(name string, all []string) bool {
	scopes := []string{
		metricsScope, train.TrainerAbsoluteScope + "/", "/" + train.AccumulatedGradientsScope + "/",
		"/" + optimizer.Scope + "/", "/" + optimizer.AdamDefaultScope + "/",
	}
	if name == globalStepPath || name == rngPath || slices.ContainsFunc(scopes, func(scope string) bool { return strings.HasPrefix(name, scope) }) {
		return true
	}
	// Adam may be given any scope. It keeps its moments there, and a counter named "step".
	scope, base := path.Split(name)
	return isMoment(name) || base == "step" && scope != "/" &&
		slices.ContainsFunc(all, func(other string) bool { return strings.HasPrefix(other, scope) && isMoment(other) })
}

func isMoment(name string) bool {
	return strings.HasSuffix(name, "_1st_moment") || strings.HasSuffix(name, "_2nd_moment")
}
