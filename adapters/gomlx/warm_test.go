package gomlx

import (
	"context"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/loss"
	"github.com/gomlx/gomlx/ml/train/optimizer"
	"github.com/gomlx/gomlx/ml/train/optimizer/cosineschedule"
	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/checkpointtest"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
	"github.com/cairnckpt/cairn/shard/warm"
)

// snapshotOf returns the only checkpoint of a run, which save makes.
func snapshotOf(t *testing.T, save func(*checkpoint.Job) (checkpoint.ID, error)) *checkpoint.Snapshot {
	store := checkpointtest.NewStore()
	job, err := checkpoint.Join(t.Context(), checkpoint.Config{Store: store, World: 1})
	must(t, err)
	_, err = save(job)
	must(t, errors.Join(err, job.Close()))
	run, err := checkpoint.OpenRun(t.Context(), store, checkpoint.RunOptions{ReadOnly: true})
	must(t, err)
	snapshot, err := run.Open(t.Context(), checkpoint.Latest())
	must(t, err)
	t.Cleanup(func() { must(t, snapshot.Close()) })
	return snapshot
}

func snapshotOfModel(t *testing.T, store *model.Store) *checkpoint.Snapshot {
	return snapshotOf(t, func(job *checkpoint.Job) (checkpoint.ID, error) {
		return Save(t.Context(), job, 1, store, nil, checkpoint.SaveOptions{})
	})
}

func storeOf(values map[string]any) *model.Store {
	store := model.NewStore()
	for path, value := range values {
		store.VariableWithValue(path, value)
	}
	return store
}

// valuesOf has nil for a variable with no value.
func valuesOf(store *model.Store) map[string]any {
	values := map[string]any{}
	for v := range store.IterVariables() {
		values[v.Path()] = nil
		if v.HasValue() {
			values[v.Path()] = v.MustValue().Value()
		}
	}
	return values
}

func newBackend(t *testing.T) compute.Backend {
	backend, err := compute.NewWithConfig("go")
	must(t, err)
	return backend
}

// tableTrainer has a model with a random table of so many rows, and a variable that is not trainable.
func tableTrainer(t *testing.T, rows int, seed int64, opt optimizer.Interface) *train.Trainer {
	store := model.NewStore()
	store.SetParam(model.ParamInitialSeed, seed)
	network := func(scope *model.Scope, x *graph.Node) *graph.Node {
		cosineschedule.New(scope, x.Graph(), dtypes.Float64).PeriodInSteps(10).LearningRate(0.1).Done()
		table := scope.VariableWithShape("table", shapes.Make(dtypes.Float64, rows, 2))
		average := scope.VariableWithValue("average", float64(seed)).SetTrainable(false)
		return graph.Add(graph.Mul(x, graph.ReduceAllSum(table.NodeValue(x))), average.NodeValue(x))
	}
	return train.NewTrainer(newBackend(t), store, network, loss.MeanSquaredError, opt, nil, nil)
}

func TestFineTune(t *testing.T) {
	for name, newOptimizer := range map[string]func() optimizer.Interface{
		"Adam":                  func() optimizer.Interface { return optimizer.Adam().Done() },
		"Adam in its own scope": func() optimizer.Interface { return optimizer.Adam().Scope("mine").Done() },
		"RMSProp":               func() optimizer.Interface { return optimizer.RMSProp().Done() },
		"SGD":                   func() optimizer.Interface { return optimizer.StochasticGradientDescent().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			base := tableTrainer(t, 2, 1, newOptimizer())
			must(t, base.AccumulateGradients(2))
			_, err := train.NewLoop(base).RunSteps(points{}, 4)
			must(t, err)
			src, trained := snapshotOfModel(t, base.Store()), valuesOf(base.Store())

			tuned := tableTrainer(t, 3, 2, newOptimizer())
			store, opts := tuned.Store(), warm.Options{AllowResize: true}
			loop := train.NewLoop(tuned)
			if _, err := WarmStart(t.Context(), src, store, opts); !errors.Is(err, shard.ErrInvalid) || !strings.Contains(err.Error(), "EvalStep") {
				t.Fatalf("a model that had not run gave %v, want ErrInvalid and advice", err)
			}
			_, err = tuned.Eval(epoch{})
			must(t, err)
			want, params := valuesOf(store), maps.Collect(store.IterParams())
			want["/average"] = trained["/average"]
			copy(want["/table"].([][]float64), trained["/table"].([][]float64))

			report, err := WarmStart(t.Context(), src, store, opts)
			must(t, err)
			wantReport := warm.Report{Loaded: []string{"/average"}, Cut: []warm.Cut{{Name: "/table", From: []int{2, 2}, To: []int{3, 2}}}}
			if diff := cmp.Diff(wantReport, report) + cmp.Diff(want, valuesOf(store)) + cmp.Diff(params, maps.Collect(store.IterParams())); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}

			_, err = loop.RunSteps(points{}, 2)
			if err != nil || tuned.GlobalStep() != 2 || cmp.Equal(want["/table"], valuesOf(store)["/table"]) {
				t.Errorf("two steps gave step %d, the table %v and %v", tuned.GlobalStep(), valuesOf(store)["/table"], err)
			}
			if _, err := WarmStart(t.Context(), src, store, opts); !errors.Is(err, shard.ErrInvalid) {
				t.Errorf("a trained model gave %v, want ErrInvalid", err)
			}
		})
	}
}

func TestWarmStartLeavesTrainingStateAlone(t *testing.T) {
	all := func(n int64) map[string]any {
		values := map[string]any{}
		for _, path := range []string{
			"/w", "/step", "/schedule/step", "/global_step", "/#rngState", "/optimizers/learning_rate", "/trainer/train_last_global_step",
			"/acc_grads/w", "/AdamOptimizer/step", "/mine/step", "/mine/w_1st_moment", "/mine/w_2nd_moment",
		} {
			values[path] = n
		}
		return values
	}
	store, want := storeOf(all(0)), all(0)
	want["/w"], want["/step"], want["/schedule/step"] = int64(7), int64(7), int64(7)
	store.GetVariable("/w").SetTrainable(false)
	_, err := WarmStart(t.Context(), snapshotOfModel(t, storeOf(all(7))), store, warm.Options{})
	must(t, err)
	if diff := cmp.Diff(want, valuesOf(store)); diff != "" || store.GetVariable("/w").Trainable {
		t.Errorf("trainable %v, and (-want +got):\n%s", store.GetVariable("/w").Trainable, diff)
	}
}

func TestWarmStartFromSafetensors(t *testing.T) {
	published := snapshotOf(t, func(job *checkpoint.Job) (checkpoint.ID, error) {
		return job.Save(t.Context(), 1, shard.State{
			"net.embed.weight": shard.Replicated(shard.Mem([]float32{1, 2, 3, 4, 5, 6}), 3, 2),
			"net.norm.scale":   shard.Replicated(shard.Mem([]float32{7, 8}), 2),
			"lm_head":          shard.Replicated(shard.Mem([]float32{9}), 1),
		})
	})
	path := filepath.Join(t.TempDir(), "model.safetensors")
	_, err := safetensors.Write(t.Context(), path, published, safetensors.WriteOptions{})
	must(t, err)
	files, err := safetensors.Open(path)
	must(t, err)
	defer func() { must(t, files.Close()) }()

	store := storeOf(map[string]any{"/body/embed/weight": [][]float64{{0, 0, -1, -1}, {0, 0, -2, -2}}, "/body/norm/scale": []float64{0, 0}, "/head": 0.5})
	report, err := WarmStart(t.Context(), files, store, warm.Options{
		Prefixes:     map[string]string{"/body/": "net/"},
		Rename:       strings.NewReplacer("/", ".").Replace,
		AllowMissing: true, AllowResize: true, Convert: true,
	})
	must(t, err)
	want := map[string]any{"/body/embed/weight": [][]float64{{1, 2, -1, -1}, {3, 4, -2, -2}}, "/body/norm/scale": []float64{7, 8}, "/head": 0.5}
	wantReport := warm.Report{
		Loaded: []string{"/body/norm/scale"}, Cut: []warm.Cut{{Name: "/body/embed/weight", From: []int{3, 2}, To: []int{2, 4}}},
		Missing: []string{"/head"}, Unused: []string{"lm_head"},
	}
	if diff := cmp.Diff(wantReport, report) + cmp.Diff(want, valuesOf(store)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWarmStartOfVariablesWithoutValues(t *testing.T) {
	src := snapshotOfModel(t, storeOf(map[string]any{"/same": []float32{2, 3}, "/shrunk": []float32{4, 5, 6}}))
	store := model.NewStore()
	for _, path := range []string{"/same", "/shrunk", "/new"} {
		store.VariableWithShape(path, shapes.Make(dtypes.Float32, 2), graph.Ones)
	}
	_, err := WarmStart(t.Context(), src, store, warm.Options{AllowMissing: true, AllowResize: true})
	must(t, err)
	must(t, store.InitializeVariables(newBackend(t), nil))
	want := map[string]any{"/same": []float32{2, 3}, "/shrunk": []float32{4, 5}, "/new": []float32{1, 1}}
	if diff := cmp.Diff(want, valuesOf(store)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// failsLate is a source that gives an error after it has written the buffers.
type failsLate struct{ shard.Source }

func (f failsLate) Load(ctx context.Context, state shard.State) error {
	return errors.Join(f.Source.Load(ctx, state), io.ErrUnexpectedEOF)
}

func TestFailedWarmStartLeavesTheStoreAlone(t *testing.T) {
	src := snapshotOfModel(t, storeOf(map[string]any{"/a": []float32{1, 2}, "/b": []float32{3, 4}}))
	declare := func(path string, dtype dtypes.DType, size int) func(*model.Store) {
		return func(s *model.Store) { s.VariableWithShape(path, shapes.Make(dtype, size), graph.Ones) }
	}
	for _, test := range []struct {
		name  string
		src   shard.Source
		build func(*model.Store)
		opts  warm.Options
		want  error
	}{
		{"a missing variable", src, declare("/c", dtypes.Float32, 2), warm.Options{}, shard.ErrMismatch},
		{"another shape", src, declare("/b", dtypes.Float32, 3), warm.Options{}, shard.ErrMismatch},
		{"another type", src, declare("/b", dtypes.Float64, 2), warm.Options{}, shard.ErrMismatch},
		{"a type that is not supported", src, declare("/b", dtypes.Int4, 2), warm.Options{}, shard.ErrInvalid},
		{"grown with no value", src, declare("/b", dtypes.Float32, 3), warm.Options{AllowResize: true}, shard.ErrInvalid},
		{"nothing to load", src, declare("/b", dtypes.Float32, 2), warm.Options{AllowMissing: true, Rename: strings.ToUpper}, shard.ErrMismatch},
		{"a failed read", failsLate{src}, declare("/b", dtypes.Float32, 2), warm.Options{AllowResize: true}, io.ErrUnexpectedEOF},
		{"a restored model", src, func(s *model.Store) { s.VariableWithValue("/global_step", int64(5)) }, warm.Options{}, shard.ErrInvalid},
	} {
		t.Run(test.name, func(t *testing.T) {
			store := storeOf(map[string]any{"/a": []float32{-1, -2}})
			test.build(store)
			before := valuesOf(store)
			report, err := WarmStart(t.Context(), test.src, store, test.opts)
			if !errors.Is(err, test.want) || slices.Contains(report.Loaded, "/a") {
				t.Errorf("got %v and %v, want %v", report, err, test.want)
			}
			if diff := cmp.Diff(before, valuesOf(store)); diff != "" {
				t.Errorf("the store changed:\n%s", diff)
			}
		})
	}
}
