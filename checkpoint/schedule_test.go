package checkpoint_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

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

func stopOn(rank int, after time.Duration) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		stop := make(chan struct{})
		if c.Schedule.Stop = stop; c.Rank == rank {
			time.AfterFunc(after, func() { close(stop) })
		}
	}
}

func TestAStopOnOneRankStopsAllAtOneStep(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3, stopOn(2, 20*time.Second))
		saves, _ := m.train(1000, func(rank int, _ int64) time.Duration { return time.Duration(900+50*rank) * time.Millisecond })
		m.close()
		if len(saves) != 1 || saves[0] > 26 {
			s.Fatalf("saved at %v", saves)
		}
		s.wantSteps(saves[0])
	})
}

func TestEvictionFlushesWhileTheLoopIsStuck(t *testing.T) {
	for name, tc := range map[string]struct {
		upload time.Duration
		want   []int64
	}{
		"the newest, though local-only":  {15 * time.Second, []int64{1, 4}},
		"the one in flight, if no other": {25 * time.Second, []int64{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Transfer.FullUploads, s.config.SpoolSaves = true, 5
				m := s.launch(2, stopOn(1, time.Minute))
				start := time.Now()
				s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
					if isUpload(rank, op) {
						select {
						case <-time.After(tc.upload):
						case <-ctx.Done():
							return ctx.Err()
						}
					}
					return do(ctx)
				})
				m.commit(1)
				time.Sleep(time.Until(start.Add(59 * time.Second)))
				m.save(2, 3)
				m.saveWith(4, checkpoint.SaveOptions{LocalOnly: true})
				time.Sleep(30 * time.Second)
				m.crash()
				s.wantSteps(tc.want...)
			})
		})
	}
}

func TestASpotNoticeStopsTheJob(t *testing.T) {
	var evicting atomic.Bool
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "instance"):
			fmt.Fprint(w, "vm1")
		case evicting.Load():
			fmt.Fprintf(w, `{"Events":[{"EventType":"Preempt","Resources":["vm1"],"EventStatus":"Scheduled","NotBefore":%q}]}`,
				time.Now().Add(30*time.Second).UTC().Format(http.TimeFormat))
		default:
			fmt.Fprint(w, `{"Events":[]}`)
		}
	}))
	defer metadata.Close()
	s := newSite(t)
	s.config.Schedule.SpotURL = metadata.URL
	m := s.launch(1)
	saves, _ := m.train(3000, func(_ int, step int64) time.Duration {
		evicting.Store(step >= 5)
		return 10 * time.Millisecond
	})
	m.close()
	if len(saves) != 1 || saves[0] < 5 {
		t.Fatalf("saved at %v", saves)
	}
	s.wantSteps(saves[0])
}
