package checkpoint_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about NaN, and about choosing and keeping checkpoints by their metrics.

// saveBad saves a step in which the last rank has x for the last element of some tensors.
func (m team) saveBad(step int64, x float64, opts checkpoint.SaveOptions, names ...string) (id checkpoint.ID) {
	m.Helper()
	for _, job := range m.jobs {
		values, state := model(job, step)
		for i, name := range []string{"frozen.a", "frozen.b", "trained"} {
			if job.Rank() == job.World()-1 && slices.Contains(names, name) {
				values[(i+1)*len(values)/3-1] = float32(x)
			}
		}
		var err error
		id, err = job.SaveWith(m.ctx, step, state, opts)
		m.ok(err)
	}
	return id
}

func (m team) diverge(step int64, names ...string) {
	m.Helper()
	m.ok(m.wait(m.saveBad(step, math.NaN(), checkpoint.SaveOptions{}, names...))...)
}

func (m team) score(step int64, metric string, value float64) {
	m.Helper()
	m.ok(m.wait(m.saveWith(step, checkpoint.SaveOptions{Metrics: map[string]float64{metric: value}}))...)
}

func (s *site) wantChosen(which checkpoint.Selector, step int64, nan ...string) {
	s.Helper()
	c, err := s.run().Find(s.ctx, which)
	if err != nil || c.Step != step || !slices.Equal(c.NaN, nan) || c.NaNCount != len(nan) {
		s.Fatalf("got step %d with NaN in %d tensors, %q, and %v; want step %d with %q", c.Step, c.NaNCount, c.NaN, err, step, nan)
	}
}

func TestTheLastCheckpointWithoutNaNOutlivesRelaunches(t *testing.T) {
	for _, spool := range []string{testSpool, ""} {
		t.Run("spool="+spool, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Spool, s.config.Keep = spool, retention.Policy{Last: 3}
				m := s.launch(2)
				m.commit(1)
				m.ok(m.wait(m.saveBad(2, math.Inf(-1), checkpoint.SaveOptions{}, "trained"))...)
				for step := int64(3); step < 9; step += 2 {
					m.diverge(step, "trained")
					m.saveBad(step+1, math.NaN(), checkpoint.SaveOptions{}, "trained")
					m.close()
					m = s.launch(2)
					s.ok(m.each(func(job *checkpoint.Job) error {
						_, state := model(job, 0)
						_, _, err := job.Restore(s.ctx, state)
						return err
					})...)
				}
				m.wantWarning("has NaN in", "trained", "--no-nan")
				s.wantSteps(2, 6, 7, 8)
				s.wantChosen(checkpoint.Latest(), 8, "trained")
				s.wantChosen(checkpoint.NoNaN(), 2)
				if why := s.prune(retention.Policy{Last: 1, MaxBytes: 1}).Decisions[0].Reasons; why[0] != "newest checkpoint without NaN" {
					s.Errorf("it is kept because of %q", why)
				}
			})
		})
	}
}

func TestANaNMetricIsDivergenceToo(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep = retention.Policy{Last: 1}
		m := s.launch(1)
		m.score(1, "loss", math.Inf(1))
		m.score(2, "loss", math.NaN())
		m.score(3, "loss", math.NaN())
		s.wantSteps(1, 3)
		s.wantChosen(checkpoint.NoNaN(), 1)
	})
}

func TestRollingBackOutOfALocalNaNSaveDoesNotCommitIt(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(10)
		m.diverge(20, "trained")
		m.saveBad(21, math.NaN(), checkpoint.SaveOptions{LocalOnly: true}, "trained")
		m.wantWarning("1-2 (step 20) has NaN")
		s.ok(m.tryRollback(checkpoint.NoNaN(), 10)...)
		m.close()
		s.wantSteps(10, 20)
		s.launch(2).restore(10)
	})
}

func TestNaNIsSeenInWhatIsBorrowedSalvagedCopiedOrRepaired(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.diverge(1, "frozen.a")
		m.diverge(2, "frozen.a")
		s.fail(errOutage, isUpload)
		m.saveBad(3, math.NaN(), checkpoint.SaveOptions{}, "frozen.a", "trained")
		m.crash()
		s.heal()
		s.launch(3).close()
		if list := s.list(); len(list[1].Borrows) == 0 || len(list[2].Borrows) == 0 {
			s.Fatal("nothing was borrowed")
		}
		s.wantChosen(checkpoint.AtStep(2), 2, "frozen.a")
		s.wantChosen(checkpoint.AtStep(3), 3, "frozen.a", "trained")
		s.is(second(s.run().Find(s.ctx, checkpoint.NoNaN())), checkpoint.ErrNotFound, "no NaN")

		mirror := newSite(s.T)
		s.ok(second(mirror.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})))
		s.ok(mirror.store.Remove(s.ctx, format.CatalogName))
		_, repaired, err := checkpoint.Repair(s.ctx, mirror.store, s.runOptions())
		if s.ok(err); !repaired {
			s.Fatal("the catalog was not lost")
		}
		mirror.wantChosen(checkpoint.AtStep(3), 3, "frozen.a", "trained")
	})
}

func TestBytesThatAreBorrowedAsAnotherTypeAreScanned(t *testing.T) {
	onSite(t, func(s *site) {
		m, bits := s.launch(1), slices.Repeat([]int32{-1}, 1000)
		for _, dtype := range []shard.DType{shard.I32, shard.F32} {
			s.ok(m.saveStates(func(int) shard.State { return shard.State{"w": shard.Replicated(shard.Mem(bits).As(dtype), len(bits))} })...)
		}
		if list := s.list(); list[0].NaNCount != 0 || list[1].NaNCount != 1 || len(list[1].Borrows) == 0 {
			s.Errorf("the run has %+v", list)
		}
	})
}

func TestWhatIsKnownToHaveNoNaNIsNotReadAgain(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		var read atomic.Int64
		m := s.launch(1, s.failDisk(0, nil, func(op memfs.Op) bool {
			if op.Kind == memfs.OpRead && strings.Contains(op.Path, "2-1") && op.Off < 2*4*modelRows*modelCols && op.Bytes <= testBlock {
				read.Add(1)
			}
			return false
		})).restore(1)
		var uploaded int64
		s.watch(func(op memstore.Op) {
			if isUpload(0, op) {
				uploaded += op.Bytes
			}
		})
		m.commit(2)
		if read.Load() > 1 || uploaded == 0 {
			s.Errorf("the frozen tensors were read %d times, and %d bytes were uploaded", read.Load(), uploaded)
		}
	})
}

func TestManyTensorsWithNaNAreCountedAndAFewAreNamed(t *testing.T) {
	onSite(t, func(s *site) {
		s.ok(s.launch(2).saveStates(func(int) shard.State {
			state := shard.State{"own": shard.PerRank(shard.Slice([]float64{math.NaN()}))}
			for i := range 2000 {
				state[fmt.Sprintf("w%04d", i)] = shard.Slice([]complex64{complex(0, float32(math.NaN()))})
			}
			return state
		})...)
		if c := s.list()[0]; c.NaNCount != 2001 || len(c.NaN) != 16 || c.NaN[0] != "own" || c.NaN[1] != "w0000" {
			s.Errorf("got %d tensors, %q", c.NaNCount, c.NaN)
		}
	})
}

func TestLowestAndHighestPassOverNaNAndRejectedCheckpoints(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		for i, loss := range []float64{3, 1, 1, 5, math.NaN(), 2, 0} {
			m.score(int64(i+1), "loss", loss)
		}
		s.ok(m.tryRollback(checkpoint.AtStep(6), 6)...)
		s.wantChosen(checkpoint.Lowest("loss"), 3)
		s.wantChosen(checkpoint.Highest("loss"), 4)
		s.is(second(s.run().Find(s.ctx, checkpoint.Lowest("los"))), checkpoint.ErrNotFound, `"los"`)
	})
}

func TestAJobWarnsOfAMisspeltMetricBeforeTheBestIsPruned(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep = retention.Policy{Last: 1, Best: []retention.Best{{Metric: "val_loss", N: 1}, {Metric: "val/loss", N: 1, Max: true}}}
		log := s.logWarnings()
		m := s.launch(1)
		for i, loss := range []float64{.1, .9, .5, .6} {
			if len(s.steps()) != i || strings.Contains(log.String(), "metric") {
				s.Fatalf("before save %d, the run has %v and the log has %q", i+1, s.steps(), log)
			}
			m.score(int64(i+1), "val/loss", loss)
		}
		m.close()
		if m.wantWarning(`no checkpoint has the metric "val_loss"`); strings.Count(log.String(), "metric") != 1 {
			s.Errorf("the log has %q", log)
		}
	})
}

func TestTheBestAfterStartOverIsKeptBesideTheOldBest(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.config.Keep = retention.Policy{Last: 1, Best: []retention.Best{{Metric: "loss", N: 1}}}
		m := s.launch(2)
		m.score(1, "loss", .1)
		m.score(2, "loss", .2)
		m.close()

		// The new history outlasts a crash before its first commit.
		m = s.launch(2)
		s.fail(errOutage, isUpload)
		for _, job := range m.jobs {
			job.StartOver()
		}
		m.saveWith(11, checkpoint.SaveOptions{Metrics: map[string]float64{"loss": 3}})
		m.crash()
		m = s.launch(2).restore(11)
		s.heal()
		m.score(12, "loss", 1)
		m.score(13, "loss", 2)
		m.close()
		s.launch(2).restore(13).score(14, "loss", 2.5)
		s.wantSteps(1, 12, 14)
		s.wantChosen(checkpoint.Lowest("loss"), 12)
	})
}
