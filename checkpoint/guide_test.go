package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/checkpointtest"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
	"github.com/cairnckpt/cairn/shard/warm"
	"github.com/cairnckpt/cairn/tier/open"
)

// This file runs the snippets of docs/guide.md. A test in package repocheck makes sure that each
// is here word for word.

type Trainer struct {
	Model    Model
	Adam     Adam
	Data     Loader `cairn:",per-rank"`
	BestLoss float64
	grads    []float32 `cairn:"-"`
}

type Model struct {
	Vocab  int       // is not saved, since a tag uses it
	Embed  []float32 `cairn:"wte,shape=Vocab*4"`
	Frozen []uint16  `cairn:",bf16"`
	Blocks []*Block
}

type Block struct{ Weight, Bias []float32 }

type Adam struct { // each rank has the moments of the parameters from First on
	First, Total int
	M, V         []float32 `cairn:",shape=Total,sharded=First"`
}

type Loader struct {
	RNG    *rand.PCG
	Unread []int `cairn:",resize"` // this rank's samples that are left in the epoch
}

const guideSamples = 600

func newTrainer(rank, world int) *Trainer {
	const total = 12
	first, end := total*rank/world, total*(rank+1)/world
	t := &Trainer{
		Model: Model{Vocab: 3, Embed: make([]float32, 12), Blocks: []*Block{{Weight: []float32{0}, Bias: []float32{0}}}},
		Adam:  Adam{First: first, Total: total, M: make([]float32, end-first), V: make([]float32, end-first)},
		Data:  Loader{RNG: rand.NewPCG(0, uint64(rank))}, BestLoss: math.Inf(1),
	}
	for sample := rank; sample < guideSamples; sample += world {
		t.Data.Unread = append(t.Data.Unread, sample)
	}
	return t
}

func (t *Trainer) ForwardAndBackward() { t.grads = []float32{1} }

func (t *Trainer) Update() {
	t.Model.Embed[0] += t.grads[0]
	t.Data.Unread = t.Data.Unread[1:]
}

func (t *Trainer) Step() {
	t.ForwardAndBackward()
	t.Update()
}

func mustPass(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// withJobs runs a launch in which each rank has joined, and has a new trainer.
func withJobs(t *testing.T, c *checkpointtest.Cluster, world int, edit func(*checkpoint.Config), do func(context.Context, *checkpoint.Job, *Trainer) error) {
	t.Helper()
	mustPass(t, c.Run(t.Context(), world, func(ctx context.Context, cfg checkpoint.Config) error {
		if edit != nil {
			edit(&cfg)
		}
		job, err := checkpoint.Join(ctx, cfg)
		if err != nil {
			return err
		}
		return errors.Join(do(ctx, job, newTrainer(cfg.Rank, world)), job.Close())
	}))
}

// stored returns the steps of a run's checkpoints, and how many updates the latest has had.
func stored(t *testing.T, run *checkpoint.Run) (steps []int64, updates float32) {
	t.Helper()
	list, err := run.List(t.Context())
	mustPass(t, err)
	for _, c := range list {
		steps = append(steps, c.Step)
	}
	s, err := run.Open(t.Context(), checkpoint.Latest())
	mustPass(t, err)
	m := newTrainer(0, 1).Model
	mustPass(t, s.Load(t.Context(), shard.Of(&m).Prefixed("Model.")), s.Close())
	return steps, m.Embed[0]
}

func wantStored(t *testing.T, c *checkpointtest.Cluster, updates float32, steps ...int64) {
	t.Helper()
	run, err := checkpoint.OpenRun(t.Context(), c.Store(), checkpoint.RunOptions{})
	mustPass(t, err)
	if gotSteps, got := stored(t, run); got != updates || !slices.Equal(gotSteps, steps) {
		t.Errorf("the run has the steps %v and %v updates, want %v and %v", gotSteps, got, steps, updates)
	}
}

func guideJoin(ctx context.Context, url, spool string, t *Trainer, step int64) (err error) {
	store, err := open.URL(ctx, url) // a directory, or a Blob or S3 URL
	if err != nil {
		return err
	}
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: store, Spool: spool, FastResume: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Close()) }() // err is the function's named result

	id, err := job.Save(ctx, step, shard.Of(t)) // returns once the shard is synced to the spool
	if err != nil {
		return err
	}
	return job.Wait(ctx, id) // optional: returns once the save has committed
}

func TestGuideJoiningAndSaving(t *testing.T) {
	t.Setenv("CAIRN_RANK", "0")
	t.Setenv("CAIRN_WORLD_SIZE", "1")
	url, trainer := t.TempDir(), newTrainer(0, 1)
	trainer.Step()
	mustPass(t, guideJoin(t.Context(), url, t.TempDir(), trainer, 7))
	store, err := open.URL(t.Context(), url)
	mustPass(t, err)
	run, err := checkpoint.OpenRun(t.Context(), store, checkpoint.RunOptions{})
	mustPass(t, err)
	if steps, updates := stored(t, run); !slices.Equal(steps, []int64{7}) || updates != 1 {
		t.Errorf("the run has the steps %v and %v updates", steps, updates)
	}
}

func guideBorrow(ctx context.Context, job *checkpoint.Job, t *Trainer, step int64) error {
	_, saveErr := job.SaveWith(ctx, step, shard.Of(t), checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow})
	t.ForwardAndBackward()
	if err := errors.Join(saveErr, job.WaitLocal(ctx)); err != nil { // wait even after an error
		return err
	}
	t.Update()
	return nil
}

func TestGuideBorrowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c checkpointtest.Cluster
		withJobs(t, &c, 2, func(cfg *checkpoint.Config) { cfg.CheckBorrowed = true }, func(ctx context.Context, job *checkpoint.Job, t *Trainer) error {
			return errors.Join(guideBorrow(ctx, job, t, 0), guideBorrow(ctx, job, t, 1))
		})
		wantStored(t, &c, 1, 0, 1)
	})
}

func guideSchedule(cfg *checkpoint.Config) {
	cfg.Schedule = checkpoint.Schedule{
		LastStep:        333,              // saves to the store, and stops
		LocalEverySteps: 10,               // local-only saves
		Every:           15 * time.Minute, // saves to the store
		Signals:         []os.Signal{syscall.SIGTERM},
	}
}

func guideLoop(ctx context.Context, cfg checkpoint.Config, job *checkpoint.Job, t *Trainer) error {
	from, _, err := job.Restore(ctx, shard.Of(t))
	if err != nil {
		return err
	}
	for step := from.Step + 1; step <= cfg.Schedule.LastStep; step++ {
		t.Step()
		due, err := job.Due(ctx, step)
		if err == nil && due.Save {
			_, err = job.SaveWith(ctx, step, shard.Of(t), checkpoint.SaveOptions{LocalOnly: due.LocalOnly})
		}
		if err != nil {
			return err
		}
		if due.Stop && step < cfg.Schedule.LastStep {
			return fmt.Errorf("%w: %s", checkpoint.ErrStopped, job.WhyStopped()) // signal, request or eviction
		}
	}
	return nil
}

func TestGuideLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c checkpointtest.Cluster
		var cfg checkpoint.Config
		guideSchedule(&cfg)
		for range 2 {
			withJobs(t, &c, 1, guideSchedule, func(ctx context.Context, job *checkpoint.Job, t *Trainer) error { return guideLoop(ctx, cfg, job, t) })
			wantStored(t, &c, 333, 333)
		}
	})
}

func guideReshard(ctx context.Context, job *checkpoint.Job, t *Trainer) (checkpoint.Restored, error) {
	from, _, err := job.RestoreFunc(ctx, func(ctx context.Context, s *checkpoint.Snapshot) error {
		saved := s.Checkpoint()
		if saved.World == job.World() {
			return s.Load(ctx, shard.Of(t))
		}
		var unread []int // of all the old ranks
		for rank := range saved.World {
			old := Loader{RNG: new(rand.PCG)}
			state := shard.Of(&old).Prefixed("Data.")
			for name, value := range state {
				state[name] = shard.FromRank(rank, value)
			}
			if err := s.Load(ctx, state); err != nil {
				return err
			}
			unread = append(unread, old.Unread...)
		}
		// Each rank takes its share of those, and a generator that no other rank has.
		t.Data.Unread = unread[len(unread)*job.Rank()/job.World() : len(unread)*(job.Rank()+1)/job.World()]
		t.Data.RNG.Seed(uint64(saved.Step), uint64(job.Rank()))
		state := shard.Of(t)
		delete(state, "Data.RNG")
		delete(state, "Data.Unread")
		return s.Load(ctx, state)
	})
	return from, err
}

func TestGuideChangingTheWorldSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c checkpointtest.Cluster
		var seen sync.Map // samples and random numbers
		for _, world := range []int{2, 5, 5, 1, 3} {
			withJobs(t, &c, world, func(cfg *checkpoint.Config) { cfg.StrictRestore = true }, func(ctx context.Context, job *checkpoint.Job, t *Trainer) error {
				from, err := guideReshard(ctx, job, t)
				if err != nil {
					return err
				}
				for _, drawn := range []any{t.Data.Unread[0], t.Data.RNG.Uint64()} {
					if _, again := seen.Swap(drawn, true); again {
						return fmt.Errorf("%v came twice", drawn)
					}
				}
				t.Step()
				return second(job.Save(ctx, from.Step+1, shard.Of(t)))
			})
		}
		withJobs(t, &c, 1, nil, func(ctx context.Context, job *checkpoint.Job, trainer *Trainer) error {
			_, err := guideReshard(ctx, job, trainer)
			if left := len(trainer.Data.Unread); left != guideSamples-16 {
				t.Errorf("%d samples are left", left)
			}
			return err
		})
		wantStored(t, &c, 5, 1, 2, 3, 4, 5)
	})
}

func guideRollback(ctx context.Context, job *checkpoint.Job, t *Trainer, loss float64, step, calmStep int64) (int64, error) {
	if math.IsNaN(loss) { // the loss is averaged over the ranks, so all decide alike
		to, err := job.Rollback(ctx, checkpoint.AtStep(calmStep), shard.Of(t))
		if err != nil {
			return step, err
		}
		step = to.Step // and skip the bad batch, or lower the learning rate
	}
	return step, nil
}

func TestGuideRollingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c checkpointtest.Cluster
		withJobs(t, &c, 2, nil, func(ctx context.Context, job *checkpoint.Job, t *Trainer) error {
			t.Step()
			_, saveErr := job.Save(ctx, 1, shard.Of(t))
			t.Model.Embed[0] = float32(math.NaN())
			step, err := guideRollback(ctx, job, t, math.NaN(), 9, 1)
			t.Step()
			return errors.Join(saveErr, err, second(job.Save(ctx, step+1, shard.Of(t))))
		})
		wantStored(t, &c, 2, 1, 2)
	})
}

func guideEvaluate(ctx context.Context, run *checkpoint.Run, model *Model, evaluate func(*Model) float64) error {
	score := func(which checkpoint.Selector) (err error) {
		s, err := run.Open(ctx, which)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.Close()) }() // it stays pinned until its score is in
		if err := s.Load(ctx, shard.Of(model).Prefixed("Model.")); err != nil {
			return err
		}
		_, err = run.SetMetrics(ctx, which, map[string]float64{"loss": evaluate(model)})
		return err
	}
	for c, err := range run.Follow(ctx, 0) { // the latest checkpoint, then each new one
		if err == nil {
			err = score(checkpoint.WithID(c.ID))
		}
		if pruned := errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, checkpoint.ErrGone); err != nil && !pruned {
			return err
		}
	}
	return nil
}

func TestGuideEvaluatorThatIsSlowKeepsTheBest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c checkpointtest.Cluster
		run, err := checkpoint.OpenRun(t.Context(), c.Store(), checkpoint.RunOptions{})
		mustPass(t, err)
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			done <- guideEvaluate(ctx, run, &newTrainer(0, 1).Model, func(m *Model) float64 {
				time.Sleep(10 * time.Minute)
				return float64(m.Embed[0])
			})
		}()
		keep := retention.Policy{Last: 1, Best: []retention.Best{{Metric: "loss", N: 1, Unscored: -1}}}
		withJobs(t, &c, 2, func(cfg *checkpoint.Config) { cfg.Keep = keep }, func(ctx context.Context, job *checkpoint.Job, t *Trainer) (err error) {
			for step := int64(1); step <= 30 && err == nil; step++ {
				t.Step()
				_, err = job.Save(ctx, step, shard.Of(t))
				time.Sleep(time.Minute)
			}
			return err
		})
		time.Sleep(time.Hour)
		stop()
		mustPass(t, <-done)
		if best, err := run.Find(t.Context(), checkpoint.Lowest("loss")); err != nil || best.Step != 1 {
			t.Errorf("the best is step %d, with %v", best.Step, err)
		}
	})
}

func guideWarmStart(ctx context.Context, job *checkpoint.Job, t *Trainer, path string) error {
	_, found, err := job.Restore(ctx, shard.Of(t))
	if err != nil || found { // only a new run starts from the files
		return err
	}
	files, err := safetensors.Open(path) // a file, an index or a Hugging Face directory
	if err != nil {
		return err
	}
	report, err := warm.Start(ctx, files, shard.Of(&t.Model), warm.Options{
		Prefixes:     map[string]string{"wte": "embedding"}, // from our names to theirs
		AllowMissing: true, AllowResize: true, Convert: true,
	})
	log.Println(report)
	return errors.Join(err, files.Close())
}

func TestGuideWarmStart(t *testing.T) {
	var published, c checkpointtest.Cluster
	path := filepath.Join(t.TempDir(), "model.safetensors")
	run, err := checkpoint.OpenRun(t.Context(), published.Store(), checkpoint.RunOptions{})
	mustPass(t, err, second(run.Import(t.Context(), shard.State{"embedding": shard.Replicated(shard.Mem([]float64{100, 0, 0, 0}), 1, 4)}, checkpoint.ImportOptions{})))
	s, err := run.Open(t.Context(), checkpoint.Latest())
	mustPass(t, err, second(safetensors.Write(t.Context(), path, s, safetensors.WriteOptions{})), s.Close())
	for step := range int64(2) {
		withJobs(t, &c, 1, nil, func(ctx context.Context, job *checkpoint.Job, t *Trainer) error {
			err := guideWarmStart(ctx, job, t, path)
			t.Step()
			return errors.Join(err, second(job.Save(ctx, step+1, shard.Of(t))))
		})
	}
	wantStored(t, &c, 102, 1, 2)
}

func guideSaveWithSideFiles(ctx context.Context, job *checkpoint.Job, t *Trainer, step int64, baseDir string) error {
	side, _, err := safetensors.ReadSideFiles(baseDir) // or LoadSideFiles, from a checkpoint
	if err != nil {
		return err
	}
	_, err = job.Save(ctx, step, shard.Merge(shard.Of(t), side.State()))
	return err
}

func TestGuideSideFiles(t *testing.T) {
	var c checkpointtest.Cluster
	base := t.TempDir()
	mustPass(t, os.WriteFile(filepath.Join(base, "config.json"), []byte("{}"), 0o600))
	for step := range int64(2) {
		withJobs(t, &c, 2, nil, func(ctx context.Context, job *checkpoint.Job, t *Trainer) error {
			_, _, err := job.Restore(ctx, shard.Of(t))
			return errors.Join(err, guideSaveWithSideFiles(ctx, job, t, step+1, base))
		})
	}
	run, err := checkpoint.OpenRun(t.Context(), c.Store(), checkpoint.RunOptions{ReadOnly: true})
	mustPass(t, err)
	s, err := run.Open(t.Context(), checkpoint.AtStep(2))
	mustPass(t, err)
	side, err := safetensors.LoadSideFiles(t.Context(), s)
	mustPass(t, err, s.Close())
	if got := string(side["config.json"]); got != "{}" {
		t.Errorf("the config is %q", got)
	}
}

func TestTrainerSurvivesALostNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cluster checkpointtest.Cluster
		rank := func(ctx context.Context, cfg checkpoint.Config) error { // cfg has the store, the spool and the rank
			trainer := newTrainer(cfg.Rank, cfg.World)
			cfg.Schedule = checkpoint.Schedule{EverySteps: 10, LastStep: 100}
			err := checkpoint.Train(ctx, cfg, func() shard.State { return shard.Of(trainer) }, func(context.Context, int64) error {
				trainer.Step()
				time.Sleep(time.Second) // takes no real time
				return nil
			})
			if steps := trainer.Model.Embed[0]; err == nil && steps != 100 {
				t.Errorf("the weights have had %v steps", steps)
			}
			return err
		}
		time.AfterFunc(35*time.Second, func() { cluster.LoseNode(2) })
		if err := cluster.Run(t.Context(), 4, rank); !errors.Is(err, checkpointtest.ErrCrashed) {
			t.Fatal(err)
		}
		if err := cluster.Run(t.Context(), 4, rank); err != nil {
			t.Fatal(err)
		}
	})
}
