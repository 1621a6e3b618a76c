package checkpoint_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about a job whose store or spool is out of reach for a while.

func TestTrainingGoesOnThroughAnOutage(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.EverySteps, s.config.Keep.Last, s.config.SpoolSaves = 11, 100, 5
		m := s.launch(3)
		m.commit(1)
		s.fail(errOutage, everything)
		var ids []checkpoint.ID
		for step := int64(2); step <= 21; step++ {
			start := time.Now()
			ids = append(ids, m.save(step))
			if stall := time.Since(start); stall > 50*time.Millisecond {
				s.Fatalf("step %d stalled for %s", step, stall)
			}
			if files := containing(s.disks[1].Files(), ".rank-"); len(files) > 5 {
				s.Fatalf("the spool holds %v", files)
			}
			time.Sleep(time.Second)
		}
		s.heal()
		settle()
		// In flight, the milestone, the roundest number, and the newest two.
		s.wantSteps(1, 2, 11, 16, 20, 21)
		s.all(m.wait(ids[1]), checkpoint.ErrAbandoned, "skipped")
		if stats := m.jobs[2].Stats(); stats.Skipped != 15 || stats.Commits != 6 {
			s.Errorf("stats are %+v", stats)
		}
	})
}

func TestAMissedCommitDeadlineFailsTheNextSave(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.CommitTimeout = 10 * time.Minute
		m := s.launch(2)
		m.jobs[1].Crash()
		save := func(step int64) error { return second(s.saveOn(m.jobs[0], step, checkpoint.SaveOptions{})) }
		time.Sleep(time.Hour) // with nothing to commit, nothing is late
		s.ok(save(1))
		time.Sleep(9 * time.Minute)
		s.ok(save(2))
		time.Sleep(2 * time.Minute)
		s.is(save(3), checkpoint.ErrStalled, "cairn status")
	})
}

func TestAnExpiredCredentialIsReportedSoon(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.fail(tier.ErrDenied, func(rank int, op memstore.Op) bool { return rank == 1 && isUpload(rank, op) })
		m.save(1)
		time.Sleep(2 * time.Minute)
		s.is(second(s.saveOn(m.jobs[1], 2, checkpoint.SaveOptions{})), tier.ErrDenied)
		status, err := s.run().Status(s.ctx)
		s.ok(err)
		if r := status.Ranks[1]; !r.Behind || !strings.Contains(r.Error, "access denied") || status.Ranks[0].Error != "" {
			s.Errorf("the ranks are %+v", status.Ranks)
		}
	})
}

func TestProgressIsReported(t *testing.T) {
	onSite(t, func(s *site) {
		var last atomic.Pointer[checkpoint.Stats]
		s.config.OnProgress = func(stats checkpoint.Stats) { last.Store(&stats) }
		m := s.launch(1)
		s.fail(errOutage, isUpload)
		m.save(1)
		settle()
		if got := last.Load(); got.Saves != 1 || got.Commits != 0 || got.BacklogBytes != 14400 || !errors.Is(got.Err, errOutage) {
			s.Errorf("in the outage: %+v", got)
		}
		s.heal()
		m.close()
		if got := last.Load(); got.CommittedStep != 1 || got.Backlog != 0 || got.Lag != 0 || got.UploadedBytes < 14400 || got.Err != nil {
			s.Errorf("at the end: %+v", got)
		}
	})
}

func TestASpoolThatCannotBeReadForAWhileCostsNoSave(t *testing.T) {
	for name, match := range map[string]func(memfs.Op) bool{
		"uploading": opensShard,
		"reading":   func(op memfs.Op) bool { return op.Kind == memfs.OpRead },
		"writing":   func(op memfs.Op) bool { return op.Kind == memfs.OpOpen },
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				var until atomic.Pointer[time.Time]
				m := s.launch(2, s.failDisk(1, syscall.EMFILE, func(op memfs.Op) bool {
					return until.Load() != nil && time.Now().Before(*until.Load()) && match(op)
				}))
				until.Store(new(time.Now().Add(2 * time.Second)))
				m.saveWith(1, checkpoint.SaveOptions{Pin: "final"})
				m.close()
				s.wantSteps(1)
			})
		})
	}
}

func TestAFileThatStaysUnreadableGivesWayToALaterSave(t *testing.T) {
	for name, tc := range map[string]struct {
		pin  string
		want []int64
	}{"plain": {"", []int64{2}}, "pinned": {"paper", nil}} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(1, s.failDisk(0, syscall.EIO, func(op memfs.Op) bool {
					return op.Kind == memfs.OpRead && strings.Contains(op.Path, "/1-1.")
				}))
				m.saveWith(1, checkpoint.SaveOptions{Pin: tc.pin})
				time.Sleep(10 * time.Minute)
				if stats := m.jobs[0].Stats(); stats.Skipped > 0 || !errors.Is(stats.Err, syscall.EIO) {
					s.Errorf("with no later save, the stats are %+v", stats)
				}
				m.save(2)
				settle()
				s.wantSteps(tc.want...)
			})
		})
	}
}
