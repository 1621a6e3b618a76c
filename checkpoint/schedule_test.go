package checkpoint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about Due: how the ranks agree on the steps at which to save.

// train runs every rank to the last step or a stop, and returns the steps at
// which all were told to save, and the longest that Due kept any waiting.
func (m team) train(last int64, stepTime func(rank int, step int64) time.Duration) (saves []int64, waited time.Duration) {
	m.Helper()
	told, waits := make([][]int64, len(m.jobs)), make([]time.Duration, len(m.jobs))
	m.ok(m.each(func(job *checkpoint.Job) error {
		rank := job.Rank()
		for step := int64(1); step <= last; step++ {
			time.Sleep(stepTime(rank, step))
			start := time.Now()
			due, err := job.Due(m.ctx, step)
			waits[rank] = max(waits[rank], time.Since(start))
			if due.Save {
				told[rank] = append(told[rank], step)
				_, err = m.saveOn(job, step, checkpoint.SaveOptions{LocalOnly: due.LocalOnly})
			}
			if err != nil || due.Stop {
				return err
			}
		}
		return nil
	})...)
	if len(slices.CompactFunc(slices.Clone(told), slices.Equal)) != 1 {
		m.Fatalf("the ranks were told to save at %v", told)
	}
	return told[0], slices.Max(waits)
}

func eachSecond(int, int64) time.Duration { return time.Second }

func TestCountingStepsNeedsNoStore(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Schedule = checkpoint.Schedule{EverySteps: 25, LocalEverySteps: 10}
		m := s.launch(3)
		s.fail(errOutage, everything)
		if saves, waited := m.train(50, eachSecond); !slices.Equal(saves, []int64{10, 20, 25, 30, 40, 50}) || waited > 0 {
			s.Errorf("saved at %v, and waited %s", saves, waited)
		}
		s.heal()
		m.close()
		s.wantSteps(25, 50)
	})
}

func TestTimedSavesFollowTheStepTimeAndOutlastAnOutage(t *testing.T) {
	for _, world := range []int{1, 3} {
		t.Run(fmt.Sprint(world), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Schedule.Every = 100 * time.Second
				time.AfterFunc(1100*time.Second, func() { s.fail(errOutage, everything) })
				saves, waited := s.launch(world).train(700, func(_ int, step int64) time.Duration {
					return time.Second * time.Duration(1+min(step/300, 1)*3)
				})
				last := len(saves) - 1
				if saves[1]-saves[0] != 100 || saves[last]-saves[last-1] != 25 || saves[last] < 675 || waited > 0 {
					s.Errorf("saved at %v, and waited %s", saves, waited)
				}
			})
		})
	}
}

func TestTheIntervalComesFromTheMeasuredCost(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Schedule.MTBF = 2500 * time.Second
		slow := memfs.Intercept(s.disks[0], func(op memfs.Op) error {
			if op.Kind == memfs.OpSync {
				time.Sleep(8 * time.Second)
			}
			return nil
		})
		saves, _ := s.launch(1, func(c *checkpoint.Config) { c.SetSeams(slow, testChunk, testBlock) }).train(600, eachSecond)
		if gap := saves[2] - saves[1]; gap != 192 { // 200 s, the root of 2 x 8 x 2500, less the save
			s.Errorf("saved at %v", saves)
		}
	})
}

func TestDueOutlastsADeniedRound(t *testing.T) {
	for _, rank := range []int{0, 1} {
		t.Run(fmt.Sprint(rank), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Schedule.Every = 20 * time.Second
				m, start := s.launch(2), time.Now()
				s.fail(tier.ErrDenied, func(r int, op memstore.Op) bool {
					return r == rank && strings.Contains(op.Name, "pace-1") && !strings.HasSuffix(op.Name, ".call") && time.Since(start) < 2*time.Minute
				})
				if saves, _ := m.train(100, eachSecond); len(saves) < 2 {
					s.Errorf("saved at %v", saves)
				}
			})
		})
	}
}

func TestDueGivesTheErrorThatEndedARound(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2, stopOn(0, time.Second))
		s.fail(tier.ErrBadName, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, "/pace-1") })
		for step := range int64(100) {
			if _, err := m.jobs[0].Due(s.ctx, step); err != nil {
				s.is(err, tier.ErrBadName, "agreeing")
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
		s.Error("Due never failed")
	})
}

func TestDueAsksForEveryMilestone(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Schedule = checkpoint.Schedule{LocalEverySteps: 10, Every: 33 * time.Second}
		s.config.Keep = retention.Policy{EverySteps: 100}
		m := s.launch(2)
		m.train(500, eachSecond)
		m.close()
		s.wantSteps(100, 200, 300, 400, 500)
	})
}

func TestTheLastStepIsStoredAndEndsTheJob(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Schedule = checkpoint.Schedule{EverySteps: 100, LocalEverySteps: 3, LastStep: 333, Stop: make(chan struct{})}
		m := s.launch(3)
		m.train(1000, eachSecond)
		m.close()
		m.wantWarning()
		s.wantSteps(100, 200, 300, 333)
		if why := m.jobs[2].WhyStopped(); why != checkpoint.StopLastStep {
			s.Errorf("it stopped for %q", why)
		}

		// A run that is finished saves nothing more, and one that goes in strides saves the step that it reaches.
		for last, want := range map[int64]checkpoint.Due{333: {Stop: true}, 335: {Save: true, Stop: true}, 400: {}} {
			s.config.Schedule.LastStep = last
			if due, err := s.launch(1).restore(333).jobs[0].Due(s.ctx, 341); err != nil || due != want {
				s.Errorf("with the last step %d, got %+v and %v", last, due, err)
			}
		}
	})
}

func TestCloseWarnsOfWorkThatIsNotInTheStore(t *testing.T) {
	for last, want := range map[int64][]string{
		90:  {"step 90 is only in the spool", "LastStep"},
		103: {"after step 103, which was not saved", "LastStep"},
		100: nil,
	} {
		t.Run(fmt.Sprint(last), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Schedule = checkpoint.Schedule{EverySteps: 100, LocalEverySteps: 10}
				m := s.launch(2)
				m.train(last, eachSecond)
				m.close()
				m.wantWarning(want...)
				m = s.launch(2).restore(last / 10 * 10)
				s.ok(m.each(func(job *checkpoint.Job) error { return second(job.Due(s.ctx, last/10*10)) })...)
				m.close()
				m.wantWarning()
			})
		})
	}
}

func TestMilestonesThatNobodyScheduledDoNotFillTheSpool(t *testing.T) {
	for copies := range 2 {
		t.Run(fmt.Sprint(copies), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Schedule, s.config.Keep = checkpoint.Schedule{LocalEverySteps: 10}, retention.Policy{EverySteps: 100}
				s.config.Peers.Copies = copies
				m := s.launch(2)
				s.fail(errOutage, isUpload)
				m.train(1000, eachSecond)
				s.heal()
				m.close()
				if steps := s.steps(); steps[len(steps)-1] != 1000 || m.jobs[0].Stats().Skipped != int64(10-len(steps)) {
					s.Errorf("the run has %v, and the figures are %+v", steps, m.jobs[0].Stats())
				}
			})
		})
	}
}
