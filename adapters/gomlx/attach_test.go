package gomlx

import (
	"context"
	"errors"
	"iter"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/checkpointtest"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/dir"
)

// runner is one of the ways to run a loop.
type runner func(*train.Loop) ([]*tensors.Tensor, error)

func toStep(step int) runner {
	return func(loop *train.Loop) ([]*tensors.Tensor, error) { return loop.RunToGlobalStep(points{}, step) }
}

func forSteps(n int) runner {
	return func(loop *train.Loop) ([]*tensors.Tensor, error) { return loop.RunSteps(points{}, n) }
}

func forEpochs(n int) runner {
	return func(loop *train.Loop) ([]*tensors.Tensor, error) { return loop.RunEpochs(epoch{}, n) }
}

// epoch is a dataset of three batches.
type epoch struct{ points }

func (e epoch) Iter() iter.Seq2[train.Batch, error] {
	return func(yield func(train.Batch, error) bool) {
		n := 0
		for batch, err := range e.points.Iter() {
			n++
			if n > 3 || !yield(batch, err) {
				return
			}
		}
	}
}

// launched is what one process has done.
type launched struct {
	Step, Saves int64
	Ended       bool // The OnEnd hooks ran.
	Warnings    string
}

// launch is a whole process: it joins, restores, runs a loop and closes.
func launch(t *testing.T, cfg checkpoint.Config, accumulate int, run runner) (launched, error) {
	job, err := checkpoint.Join(t.Context(), cfg)
	must(t, err)
	trainer := newTrainer(t)
	if accumulate > 0 {
		must(t, trainer.AccumulateGradients(accumulate))
	}
	trainer.Store().SetParams(map[string]any{"/seed": int64(math.MaxInt64), "/clip": math.Inf(1), "/none": []int{}, "/name": "<a & b>"})
	_, _, err = Restore(t.Context(), job, trainer.Store(), nil)
	must(t, err)
	var got launched
	loop := train.NewLoop(trainer)
	Attach(t.Context(), job, loop, nil)
	loop.OnEnd("test", 0, func(*train.Loop, []*tensors.Tensor) error {
		got.Ended = true
		return nil
	})
	_, err = run(loop)
	must(t, job.Close())
	got.Step, got.Saves, got.Warnings = trainer.GlobalStep(), job.Stats().Saves, job.Stats().Warnings
	return got, err
}

func newConfig(t *testing.T, schedule checkpoint.Schedule) checkpoint.Config {
	store, err := dir.Open(t.TempDir(), dir.Options{})
	must(t, err)
	return checkpoint.Config{Store: store, Spool: t.TempDir(), World: 1, Schedule: schedule}
}

func committedSteps(t *testing.T, store tier.Store) (steps []int64) {
	run, err := checkpoint.OpenRun(t.Context(), store, checkpoint.RunOptions{ReadOnly: true})
	must(t, err)
	list, err := run.List(t.Context())
	must(t, err)
	for _, c := range list {
		steps = append(steps, c.Step)
	}
	return steps
}

func TestLastStep(t *testing.T) {
	for _, test := range []struct {
		name         string
		run          runner
		accumulate   int
		first, again error
	}{
		{name: "to the last step", run: toStep(6)},
		{name: "to a later step", run: toStep(9), first: ErrFinished, again: ErrFinished},
		{name: "as many steps", run: forSteps(6), again: ErrFinished},
		{name: "as many updates", run: forSteps(12), accumulate: 2, again: ErrFinished},
		{name: "more updates", run: forSteps(13), accumulate: 2, first: ErrFinished, again: ErrFinished},
		{name: "epochs", run: forEpochs(2), first: ErrFinished, again: ErrFinished},
	} {
		t.Run(test.name, func(t *testing.T) {
			cfg := newConfig(t, checkpoint.Schedule{LastStep: 6, EverySteps: 4})
			got, err := launch(t, cfg, test.accumulate, test.run)
			if want := (launched{Step: 6, Saves: 2, Ended: test.first == nil}); got != want || !errors.Is(err, test.first) || errors.Is(err, ErrStopped) {
				t.Errorf("got %+v and %v, want %+v and %v", got, err, want, test.first)
			}
			got, err = launch(t, cfg, test.accumulate, test.run)
			if want := (launched{Step: 6}); got != want || !errors.Is(err, test.again) {
				t.Errorf("the relaunch gave %+v and %v, want %+v and %v", got, err, want, test.again)
			}
			if steps := committedSteps(t, cfg.Store); !slices.Equal(steps, []int64{4, 6}) {
				t.Errorf("checkpoints at %v, want 4 and 6", steps)
			}
		})
	}
}

func TestLastStepMayChange(t *testing.T) {
	cfg := newConfig(t, checkpoint.Schedule{})
	for _, test := range []struct {
		last int64
		want launched
	}{{4, launched{Step: 4, Saves: 1}}, {2, launched{Step: 4}}, {5, launched{Step: 5, Saves: 1}}} {
		cfg.Schedule.LastStep = test.last
		if got, err := launch(t, cfg, 0, forSteps(100)); got != test.want || !errors.Is(err, ErrFinished) {
			t.Errorf("LastStep %d: got %+v and %v, want %+v and ErrFinished", test.last, got, err, test.want)
		}
	}
}

func TestResumedRunsGiveNoWarnings(t *testing.T) {
	for name, schedule := range map[string]checkpoint.Schedule{
		"no schedule":           {},
		"the end is not due":    {EverySteps: 4},
		"the end is local-only": {LocalEverySteps: 1},
		"by time":               {Every: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := newConfig(t, schedule)
			cfg.StrictRestore = true
			for _, step := range []int{5, 5, 8, 9} {
				got, err := launch(t, cfg, 0, toStep(step))
				steps := committedSteps(t, cfg.Store)
				if err != nil || got.Warnings != "" || steps[len(steps)-1] != int64(step) || len(slices.Compact(slices.Clone(steps))) != len(steps) {
					t.Errorf("to step %d: got %+v and %v, with checkpoints at %v", step, got, err, steps)
				}
			}
		})
	}
}

func TestLostStepsAreWarnedOf(t *testing.T) {
	got, err := launch(t, newConfig(t, checkpoint.Schedule{EverySteps: 2}), 0, func(loop *train.Loop) ([]*tensors.Tensor, error) {
		return loop.RunSteps(points{nanAt: 4}, 9)
	})
	if err == nil || !strings.Contains(got.Warnings, "step 3") {
		t.Errorf("got %+v and %v, want an error and a warning of step 3", got, err)
	}
}

func TestStopOfAResumedRun(t *testing.T) {
	cfg := newConfig(t, checkpoint.Schedule{LastStep: math.MaxInt32})
	_, err := launch(t, cfg, 0, toStep(3))
	must(t, err)
	stop := make(chan struct{})
	close(stop)
	cfg.Schedule.Stop = stop
	got, err := launch(t, cfg, 0, forSteps(100_000))
	if !errors.Is(err, ErrStopped) || !errors.Is(err, checkpoint.ErrStopped) || errors.Is(err, ErrFinished) {
		t.Errorf("got %v, want ErrStopped", err)
	}
	if steps := committedSteps(t, cfg.Store); got.Saves != 1 || got.Warnings != "" || steps[len(steps)-1] != got.Step {
		t.Errorf("got %+v, with checkpoints at %v", got, steps)
	}
}

func TestStopBeforeTheFirstStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop := make(chan struct{})
		cfg := checkpoint.Config{Store: checkpointtest.NewStore(), World: 1, Schedule: checkpoint.Schedule{Stop: stop}}
		job, err := checkpoint.Join(t.Context(), cfg)
		must(t, err)
		trainer := newTrainer(t)
		trainer.Store().VariableWithValue(globalStepPath, int64(3)).SetTrainable(false)
		close(stop)
		synctest.Wait()
		loop := train.NewLoop(trainer)
		Attach(t.Context(), job, loop, nil)
		_, err = loop.RunSteps(points{}, 9)
		must(t, job.Close())
		if steps := committedSteps(t, cfg.Store); !errors.Is(err, ErrStopped) || !slices.Equal(steps, []int64{3}) {
			t.Errorf("got %v, with checkpoints at %v, want ErrStopped and step 3", err, steps)
		}
	})
}

func TestRanksStopAndFinishTogether(t *testing.T) {
	var cluster checkpointtest.Cluster
	launchAll := func(last int64, signal bool, want error) (steps [2]int64) {
		trainers := []*train.Trainer{newTrainer(t), newTrainer(t)}
		must(t, cluster.Run(t.Context(), 2, func(ctx context.Context, cfg checkpoint.Config) error {
			cfg.Schedule = checkpoint.Schedule{LastStep: last, Signals: []os.Signal{syscall.SIGTERM}}
			job, err := checkpoint.Join(ctx, cfg)
			if err != nil {
				return err
			}
			trainer := trainers[cfg.Rank]
			if _, _, err := Restore(ctx, job, trainer.Store(), nil); err != nil {
				return err
			}
			if signal && cfg.Rank == 1 {
				cluster.Signal(1, syscall.SIGTERM)
			}
			loop := train.NewLoop(trainer)
			Attach(ctx, job, loop, nil)
			_, ended := loop.RunSteps(points{}, 1_000_000)
			err = job.Close()
			if warnings := job.Stats().Warnings; !errors.Is(ended, want) || warnings != "" {
				t.Errorf("rank %d ended with %v and the warnings %q, want %v", cfg.Rank, ended, warnings, want)
			}
			steps[cfg.Rank] = trainer.GlobalStep()
			return err
		}))
		return steps
	}
	first, again := launchAll(3, false, ErrFinished), launchAll(3, false, ErrFinished)
	stopped := launchAll(math.MaxInt32, true, ErrStopped)
	if first != [2]int64{3, 3} || again != first || stopped[0] != stopped[1] {
		t.Errorf("the ranks ended at %v, %v and %v", first, again, stopped)
	}
	if got := committedSteps(t, cluster.Store()); !slices.Equal(got, []int64{3, stopped[0]}) {
		t.Errorf("checkpoints at %v, want 3 and %d", got, stopped[0])
	}
}

func TestRestoreReports(t *testing.T) {
	for _, strict := range []bool{false, true} {
		cfg := newConfig(t, checkpoint.Schedule{})
		cfg.StrictRestore = strict
		job, err := checkpoint.Join(t.Context(), cfg)
		must(t, err)
		saved, metadata := model.NewStore(), map[string]string{"commit": "abc"}
		saved.VariableWithValue("/w", []float32{1, 2})
		saved.VariableWithValue("/metrics/mean", 1.5)
		saved.SetParam("/rate", 0.1)
		_, err = Save(t.Context(), job, 1, saved, shard.Of(&struct{ Epoch, Row int }{1, 2}), checkpoint.SaveOptions{Metadata: metadata})
		must(t, err)

		from, _, err := Restore(t.Context(), job, model.NewStore(), shard.Of(&struct{ Epoch, Row int }{}))
		if warnings := job.Stats().Warnings; err != nil || from.Unloaded != nil || !cmp.Equal(from.Metadata, metadata) || warnings != "" {
			t.Errorf("a whole restore gave %+v, %v and the warnings %q", from, err, warnings)
		}
		store := model.NewStore()
		from, _, err = Restore(t.Context(), job, store, shard.Of(&struct{ Epoch int }{}))
		if strict && (!errors.Is(err, shard.ErrMismatch) || store.NumVariables() > 0) {
			t.Errorf("a strict restore gave %v and %d variables, want ErrMismatch and none", err, store.NumVariables())
		}
		if warnings := job.Stats().Warnings; !strict && (err != nil || !slices.Equal(from.Unloaded, []string{"Row"}) || !strings.Contains(warnings, `"Row"`)) {
			t.Errorf("a partial restore gave %q, %v and the warnings %q", from.Unloaded, err, warnings)
		}
		must(t, job.Close())
	}
}

func TestExtraFromOf(t *testing.T) {
	type cursor struct {
		Row   int
		Order []int
	}
	trainWith := func(t *testing.T, job *checkpoint.Job, extra shard.State, advance func()) error {
		loop := train.NewLoop(newTrainer(t))
		loop.OnStep("advance", 0, func(*train.Loop, []*tensors.Tensor) error {
			advance()
			return nil
		})
		Attach(t.Context(), job, loop, extra)
		_, err := loop.RunSteps(points{}, 3)
		return err
	}
	t.Run("changes in place are saved", func(t *testing.T) {
		job, _ := join(t, checkpoint.Schedule{})
		saved, restored := cursor{Order: []int{1, 2}}, cursor{Order: make([]int, 2)}
		must(t, trainWith(t, job, shard.Of(&saved), func() { saved.Row++; slices.Reverse(saved.Order) }))
		_, _, err := Restore(t.Context(), job, model.NewStore(), shard.Of(&restored))
		if err != nil || !cmp.Equal(restored, cursor{3, []int{2, 1}}) {
			t.Errorf("got %+v and %v", restored, err)
		}
	})
	t.Run("a replaced slice is refused", func(t *testing.T) {
		job, err := checkpoint.Join(t.Context(), newConfig(t, checkpoint.Schedule{}))
		must(t, err)
		defer job.Abort() // Close would report the refused save again.
		c := cursor{Order: []int{1, 2}}
		if err := trainWith(t, job, shard.Of(&c), func() { c.Order = slices.Clone(c.Order) }); !errors.Is(err, shard.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
	})
	t.Run("a slice with the tag resize may be replaced", func(t *testing.T) {
		job, _ := join(t, checkpoint.Schedule{})
		var saved, restored struct {
			Order []int `cairn:",resize"`
		}
		must(t, trainWith(t, job, shard.Of(&saved), func() { saved.Order = append(slices.Clone(saved.Order), 7) }))
		extra := shard.Of(&restored)
		_, _, err := Restore(t.Context(), job, model.NewStore(), extra)
		if err != nil || !slices.Equal(restored.Order, []int{7, 7, 7}) {
			t.Errorf("got %+v and %v", restored, err)
		}
		must(t, trainWith(t, job, extra, func() {}))
	})
	t.Run("a field that cannot be kept is refused before any step", func(t *testing.T) {
		job, _ := join(t, checkpoint.Schedule{})
		extra := shard.Of(&struct{ Batches chan int }{make(chan int)})
		_, _, restoreErr := Restore(t.Context(), job, model.NewStore(), extra)
		loopErr := trainWith(t, job, extra, func() { t.Error("a step ran") })
		if !errors.Is(restoreErr, shard.ErrInvalid) || !errors.Is(loopErr, shard.ErrInvalid) {
			t.Errorf("got %v and %v, want ErrInvalid", restoreErr, loopErr)
		}
	})
}

func TestRollback(t *testing.T) {
	job, _ := join(t, checkpoint.Schedule{EverySteps: 2})
	trainer := newTrainer(t)
	trainTo6 := func(data points) error {
		loop := train.NewLoop(trainer)
		Attach(t.Context(), job, loop, nil)
		_, err := loop.RunToGlobalStep(data, 6)
		return err
	}
	if trainTo6(points{nanAt: 4}) == nil {
		t.Fatal("the loop did not fail")
	}
	from, err := job.RollbackFunc(t.Context(), checkpoint.AtStep(2), func(ctx context.Context, s *checkpoint.Snapshot) error {
		return Load(ctx, s, trainer.Store(), nil)
	})
	if err != nil || from.Step != 2 || trainer.GlobalStep() != 2 {
		t.Fatalf("went back to step %d, with the model at %d: %v", from.Step, trainer.GlobalStep(), err)
	}
	must(t, trainTo6(points{}))
	must(t, job.Close())

	plain := newTrainer(t)
	_, err = train.NewLoop(plain).RunSteps(points{}, 6)
	must(t, err)
	if got, want := dump(t, trainer.Store())["/slope"], dump(t, plain.Store())["/slope"]; got != want || job.Stats().Warnings != "" {
		t.Errorf("got %q and the warnings %q, want %q", got.Bytes, job.Stats().Warnings, want.Bytes)
	}
}
