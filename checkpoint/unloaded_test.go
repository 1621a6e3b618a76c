package checkpoint_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about a restore that leaves some of a checkpoint's values out.

// restoreOnly has each rank restore the names that it is given.
func (m team) restoreOnly(names func(rank int) []string) (from []checkpoint.Restored, errs []error) {
	from = make([]checkpoint.Restored, len(m.jobs))
	return from, m.each(func(job *checkpoint.Job) (err error) {
		_, state := model(job, 0)
		maps.DeleteFunc(state, func(name string, _ shard.Value) bool { return !slices.Contains(names(job.Rank()), name) })
		from[job.Rank()], _, err = job.Restore(m.ctx, state)
		return err
	})
}

func onlyTrained(int) []string { return []string{"trained"} }

// wantWarning fails unless every rank has one warning, with all the words.
func (m team) wantWarning(words ...string) {
	m.Helper()
	for _, job := range m.jobs {
		got := job.Stats().Warnings
		if strings.Contains(got, "\n") || (got == "") != (len(words) == 0) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(got, w) }) {
			m.Errorf("rank %d warns %q, want %q", job.Rank(), got, words)
		}
	}
}

func TestWhatNoRankLoadedIsReportedAndKeptForAWeek(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep = retention.Policy{Last: 1}
		m := s.launch(2)
		m.saveWith(10, checkpoint.SaveOptions{Metadata: map[string]string{"model": "large"}})
		m.close()

		m = s.launch(3)
		from, errs := m.restoreOnly(func(rank int) []string { return []string{"trained", "frozen.b"}[:1+rank/2] })
		s.ok(errs...)
		for _, f := range from {
			if !slices.Equal(f.Unloaded, []string{"frozen.a"}) || f.Metadata["model"] != "large" {
				s.Errorf("got %q and %v", f.Unloaded, f.Metadata)
			}
		}
		m.wantWarning(`["frozen.a"]`, `pinned as "unloaded"`)
		m.commit(11, 12)
		m.close()
		time.Sleep(7*day - time.Hour)
		if d := s.prune(s.config.Keep).Decisions[0]; d.Checkpoint.Step != 10 || !strings.Contains(d.Reasons[0], "until 2000-01-08T00:00") || !strings.Contains(d.Reasons[0], "did not restore") {
			s.Errorf("step %d is kept because of %q", d.Checkpoint.Step, d.Reasons)
		}
		time.Sleep(2 * time.Hour)
		s.prune(s.config.Keep)
		s.wantSteps(12)
	})
}

func TestAWholeRestoreLeavesNothingOut(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.StrictRestore = true
		state := func(rank int) shard.State {
			return shard.State{"empty": shard.Slice([]float32{}), "own": shard.PerRank(shard.Scalar(&rank)), "w": shard.Slice([]float32{1})}
		}
		m := s.launch(3)
		s.ok(m.saveStates(state)...)
		m.close()
		m = s.launch(1)
		smaller := state(0)
		smaller["own"] = shard.FromRank(2, smaller["own"])
		from, _, err := m.jobs[0].Restore(s.ctx, smaller)
		if m.wantWarning(); err != nil || from.Unloaded != nil || s.list()[0].Pins != nil {
			s.Errorf("got %q and %v", from.Unloaded, err)
		}
	})
}

func TestAStrictRestoreRefusesToLeaveValuesOut(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 10)
		s.config.StrictRestore = true
		m := s.launch(2)
		_, errs := m.restoreOnly(onlyTrained)
		s.all(errs, shard.ErrMismatch, `["frozen.a" "frozen.b"]`)
		s.is(second(s.saveOn(m.jobs[1], 11, checkpoint.SaveOptions{})), checkpoint.ErrNotRestored)
		m.restore(10).commit(11)
	})
}

func TestThePinOnUnloadedValuesRefusesNothing(t *testing.T) {
	for keep, want := range map[time.Duration][]int64{0: {10, 11}, -1: {11}} {
		t.Run(keep.String(), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(1, 10)
				s.config.Keep, s.config.KeepUnloaded = retention.Policy{Last: 1}, keep
				m := s.launch(1)
				_, errs := m.restoreOnly(onlyTrained)
				s.ok(errs...)
				m.commit(11)
				s.wantSteps(want...)
				if len(want) > 1 {
					s.ok(second(s.run().Remove(s.ctx, checkpoint.AtStep(10))))
				}
			})
		})
	}
}

func TestAResumedSaveWithUnloadedValuesSurvivesASecondCrash(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.config.Keep = retention.Policy{Last: 1}
		s.crashWith(2, 10)
		m := s.launch(2)
		time.AfterFunc(time.Minute, s.heal)
		_, errs := m.restoreOnly(onlyTrained)
		s.ok(errs...)
		s.fail(errOutage, isUpload)
		m.save(11)
		m.crash()
		s.heal()
		s.launch(2).restore(11).commit(12)
		s.wantSteps(10, 12)
	})
}

func TestLeavingValuesOutDoesNotHoldTheSalvageBack(t *testing.T) {
	onFastSite(t, func(s *site) {
		s.crashWith(2, 10)
		m := s.launch(2)
		s.heal()
		s.within(3*time.Second, func() {
			_, errs := m.restoreOnly(onlyTrained)
			s.ok(errs...)
		})
	})
}
