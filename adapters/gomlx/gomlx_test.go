package gomlx

import (
	"errors"
	"iter"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	_ "github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/loss"
	"github.com/gomlx/gomlx/ml/train/optimizer"
	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

type flavour string

func TestRoundTrip(t *testing.T) {
	saved := model.NewStore()
	for dtype := range elementTypes {
		for name, dims := range map[string][]int{"scalar": nil, "empty": {0, 3}, "#a matrix": {2, 3}} {
			tensor := tensors.FromShape(shapes.Make(dtype, dims...))
			must(t, tensor.MutableBytes(func(data []byte) { copy(data, []byte{1, 0, 1, 1}) }))
			v, err := saved.CreateVariable("/"+dtype.String()+"/"+name, tensor)
			must(t, err)
			v.SetTrainable(name != "scalar")
		}
	}
	chunks := make([]int32, 1<<20)
	for i := range chunks {
		chunks[i] = int32(i)
	}
	saved.VariableWithValue("/large", chunks)
	params := map[string]any{
		"/seed": int64(math.MaxInt64), "/a/rate": float32(0.1), "/clip": math.Inf(1), "/on": true, "/name": "x y",
		"/sizes": []int{1, 2}, "/none": []string{}, "/dtype": dtypes.BFloat16, "/wait": time.Hour, "/flavour": flavour("new"),
	}
	saved.SetParams(params)
	want := dump(t, saved)
	saved.SetParams(map[string]any{"/function": t.Name, "/nil": nil})
	saved.VariableWithValue("/metrics/loss_uuid_1/mean", 1.5)
	job, _ := join(t, checkpoint.Schedule{})
	cursor := 7
	_, err := Save(t.Context(), job, 1, saved, shard.State{"cursor": shard.JSON(&cursor)}, checkpoint.SaveOptions{})
	must(t, err)

	restored := model.NewStore()
	restored.SetParam("/flavour", flavour("default"))
	restored.VariableWithValue("/large", make([]int32, len(chunks)))
	cursor = 0
	_, found, err := Restore(t.Context(), job, restored, shard.State{"cursor": shard.JSON(&cursor)})
	if err != nil || !found || cursor != 7 {
		t.Fatalf("found %v, cursor %d, error %v", found, cursor, err)
	}
	if diff := cmp.Diff(want, dump(t, restored)); diff != "" {
		t.Errorf("variables (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(params, maps.Collect(restored.IterParams())); diff != "" {
		t.Errorf("hyperparameters (-want +got):\n%s", diff)
	}
}

func TestMismatchLeavesTheStoreAlone(t *testing.T) {
	saved := model.NewStore()
	saved.VariableWithValue("/a", int64(1))
	saved.VariableWithValue("/w", []float32{1, 2})
	saved.SetParam("/flavour", flavour("new"))
	job, _ := join(t, checkpoint.Schedule{})
	_, err := Save(t.Context(), job, 1, saved, nil, checkpoint.SaveOptions{})
	must(t, err)

	wider, unknownType := model.NewStore(), model.NewStore()
	wider.VariableWithValue("/w", []float32{1, 2, 3})
	wider.SetParam("/flavour", flavour("default"))
	for _, store := range []*model.Store{wider, unknownType} {
		before := dump(t, store)
		if _, _, err := Restore(t.Context(), job, store, nil); !errors.Is(err, shard.ErrMismatch) {
			t.Errorf("got %v, want ErrMismatch", err)
		}
		if diff := cmp.Diff(before, dump(t, store)); diff != "" {
			t.Errorf("the store changed:\n%s", diff)
		}
	}
}

func TestSaveRefuses(t *testing.T) {
	job, _ := join(t, checkpoint.Schedule{})
	_, borrowed := Save(t.Context(), job, 1, model.NewStore(), nil, checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow})
	_, misnamed := Save(t.Context(), job, 1, model.NewStore(), shard.State{"/w": shard.Scalar(new(1))}, checkpoint.SaveOptions{})
	if !errors.Is(borrowed, shard.ErrInvalid) || !errors.Is(misnamed, shard.ErrInvalid) {
		t.Errorf("got %v and %v, want ErrInvalid", borrowed, misnamed)
	}
}

func TestAttach(t *testing.T) {
	stop := make(chan struct{})
	close(stop)
	for _, test := range []struct {
		name              string
		schedule          checkpoint.Schedule
		accumulate, nanAt int
		want              []int64
	}{
		{name: "the end is saved", schedule: checkpoint.Schedule{EverySteps: 5}, want: []int64{5, 10, 12}},
		{name: "the end is saved once", schedule: checkpoint.Schedule{EverySteps: 6}, want: []int64{6, 12}},
		{name: "only whole updates", schedule: checkpoint.Schedule{EverySteps: 1}, accumulate: 4, want: []int64{1, 2, 3}},
		{name: "never a NaN", schedule: checkpoint.Schedule{EverySteps: 2}, nanAt: 4, want: []int64{2}},
	} {
		t.Run(test.name, func(t *testing.T) {
			job, committed := join(t, test.schedule)
			trainer := newTrainer(t)
			if test.accumulate > 0 {
				must(t, trainer.AccumulateGradients(test.accumulate))
			}
			loop := train.NewLoop(trainer)
			Attach(t.Context(), job, loop, nil)
			if _, err := loop.RunSteps(points{test.nanAt}, 12); (err != nil) != (test.nanAt > 0) {
				t.Fatalf("the loop ended with %v", err)
			}
			if got := committed(); !slices.Equal(got, test.want) {
				t.Errorf("checkpoints at %v, want %v", got, test.want)
			}
		})
	}
	t.Run("a stop saves", func(t *testing.T) {
		job, committed := join(t, checkpoint.Schedule{Stop: stop})
		loop := train.NewLoop(newTrainer(t))
		Attach(t.Context(), job, loop, nil)
		if _, err := loop.RunSteps(points{}, 100_000); !errors.Is(err, ErrStopped) {
			t.Fatalf("got %v, want ErrStopped", err)
		}
		if got, step := committed(), loop.Trainer.GlobalStep(); !slices.Equal(got, []int64{step}) {
			t.Errorf("stopped at step %d, with checkpoints at %v", step, got)
		}
	})
	t.Run("a loop made before the restore is refused", func(t *testing.T) {
		job, _ := join(t, checkpoint.Schedule{})
		first, early := train.NewLoop(newTrainer(t)), train.NewLoop(newTrainer(t))
		Attach(t.Context(), job, first, nil)
		_, err := first.RunSteps(points{}, 3)
		must(t, err)
		_, _, err = Restore(t.Context(), job, early.Trainer.Store(), nil)
		must(t, err)
		Attach(t.Context(), job, early, nil)
		if _, err := early.RunSteps(points{}, 3); err == nil {
			t.Error("the loop ran")
		}
	})
}

// join returns a job, and a function that closes it and lists its checkpoints.
func join(t *testing.T, schedule checkpoint.Schedule) (*checkpoint.Job, func() []int64) {
	cfg := newConfig(t, schedule)
	job, err := checkpoint.Join(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, job.Close()) })
	return job, func() []int64 {
		must(t, job.Close())
		return committedSteps(t, cfg.Store)
	}
}

func newTrainer(t *testing.T) *train.Trainer {
	backend, err := compute.NewWithConfig("go")
	must(t, err)
	// No dense layer: the backend's matrix product fails the pointer checks of -race.
	line := func(scope *model.Scope, x *graph.Node) *graph.Node {
		return graph.Mul(x, scope.VariableWithValue("slope", 0.5).NodeValue(x))
	}
	return train.NewTrainer(backend, model.NewStore(), line, loss.MeanSquaredError, optimizer.Adam().Done(), nil, nil)
}

// points is a dataset with a NaN in one batch, counted from 1.
type points struct{ nanAt int }

func (points) Name() string { return "points" }

func (p points) Iter() iter.Seq2[train.Batch, error] {
	batch := func(x float64) []*tensors.Tensor { return []*tensors.Tensor{tensors.FromValue([][]float64{{x}})} }
	return func(yield func(train.Batch, error) bool) {
		for n := 1; ; n++ {
			x := 1.0
			if n == p.nanAt {
				x = math.NaN()
			}
			if !yield(train.Batch{Inputs: batch(x), Labels: batch(2)}, nil) {
				return
			}
		}
	}
}

type dumped struct {
	Shape, Bytes string
	Trainable    bool
}

func dump(t *testing.T, store *model.Store) map[string]dumped {
	all := map[string]dumped{}
	for v := range store.IterVariables() {
		d := dumped{Shape: v.Shape().String(), Trainable: v.Trainable}
		if v.Shape().Size() > 0 {
			must(t, v.MustValue().ConstBytes(func(data []byte) { d.Bytes = string(data) }))
		}
		all[v.Path()] = d
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
