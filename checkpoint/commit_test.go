package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about how the ranks' shards become a checkpoint, in which order, and
// when a save is refused or abandoned instead.

func TestOrderIsCommitOrder(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 11
		s.history(2, 1, 2, 3, 4, 5, 6, 7, 8, 100, 100, 9, 4) // id 1-10 spells before 1-9
		s.wantSteps(2, 3, 4, 5, 6, 7, 8, 100, 100, 9, 4)
		s.launch(2).restore(4)
	})
}

func TestWritesGoShardsManifestCatalogAndDeletesTheReverse(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last, s.config.Transfer.FullUploads = 1, true
		m := s.launch(2)
		m.commit(1)
		settle()
		var writes []string
		s.watch(func(op memstore.Op) {
			if _, file, _ := strings.Cut(op.Name, "/1-"); op.Kind == memstore.OpSwap && op.Name == "catalog" || len(file) > 1 && op.Kind != memstore.OpRead {
				writes = append(writes, op.Kind+" "+strings.TrimRight(file, "01.shard"))
			}
		})
		m.commit(2)
		settle()
		m.crash()
		want := []string{"create 2/rank-", "create 2/rank-", "create 2/manifest", "swap ", "remove 1/manifest", "remove 1/rank-", "remove 1/rank-"}
		if !slices.Equal(writes, want) {
			s.Errorf("got %q, want %q", writes, want)
		}
	})
}

func TestASaveIsNoCheckpointUntilEveryRankHasMadeIt(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 1
		m := s.launch(3)
		m.commit(1)
		id, err := s.saveOn(m.jobs[0], 2, checkpoint.SaveOptions{})
		s.ok(err, second(s.saveOn(m.jobs[2], 2, checkpoint.SaveOptions{})))
		s.is(m.jobs[0].Wait(s.ctx, id), checkpoint.ErrStalled, "rank 1")
		if stats := m.jobs[0].Stats(); stats.LocalStep != 2 || stats.CommittedStep != 1 || stats.Backlog != 1 || stats.Lag < 30*time.Minute {
			s.Errorf("stats are %+v", stats)
		}
		status, err := s.run().Status(s.ctx)
		s.ok(err)
		if status.Pending != id || status.Ranks[0].Behind || !status.Ranks[1].Behind || status.Ranks[1].Host == "" || status.LastCommit.Step != 1 {
			s.Errorf("status is %+v", status)
		}
		s.is(m.jobs[2].Close(), checkpoint.ErrTimeout, "rank 1")
		m.crash()
		s.wantSteps(1)
		s.launch(3).restore(1)
	})
}

func TestARankUploadsNothingUntilTheSaveBeforeIsSettled(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 1 && isUpload(rank, op) })
		m.save(1, 2, 3)
		settle()
		if shards := s.objects(".shard"); len(shards) != 1 {
			s.Errorf("rank 0 ran ahead: %v", shards)
		}
	})
}

func TestLostRepliesAreHarmless(t *testing.T) {
	onSite(t, func(s *site) {
		var mu sync.Mutex
		writes := map[string]int{}
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			err := do(ctx)
			mu.Lock()
			defer mu.Unlock()
			if op.Kind == memstore.OpSwap || op.Kind == memstore.OpCreate && writes[op.Name] == 0 {
				writes[op.Name]++
				return errOutage
			}
			return err
		})
		s.history(3, 1, 2)
		if list := s.list(); len(list) != 2 || list[1].ID != (checkpoint.ID{Generation: 1, Seq: 2}) {
			s.Errorf("got %+v", list)
		}
	})
}

func TestRanksThatDisagreeOnTheStepAreRefused(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			if op.Kind == memstore.OpSwap { // or else a Save could hear of its own refusal
				time.Sleep(time.Second)
			}
			return do(ctx)
		})
		s.ok(m.each(func(job *checkpoint.Job) error {
			return second(s.saveOn(job, int64(1+job.Rank()), checkpoint.SaveOptions{}))
		})...)
		settle()
		// The next call says so, and is itself saved: calling it again is harmless.
		s.all(m.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, 3, checkpoint.SaveOptions{})) }),
			checkpoint.ErrRefused, "step 1 on rank 0 and step 2 on rank 1")
		s.ok(second(s.saveOn(m.jobs[1], 3, checkpoint.SaveOptions{})))
		m.commit(4)
		s.wantSteps(3, 4)
	})
}

func TestShardsThatDoNotFitAreRefused(t *testing.T) {
	rows := func(first, n int) shard.Value { return shard.Rows(shard.Mem(make([]float32, n*2)), first, 4, 2) }
	for want, value := range map[string]func(rank int) shard.Value{
		"gap: no rank saved element [1 0]":                func(rank int) shard.Value { return rows(2*rank, 1+rank) },
		"overlap: ranks 0 and 1 both saved element [1 0]": func(rank int) shard.Value { return rows(rank, 2+rank) },
		"F32[1] on rank 0 and tensor F32[2] on rank 1":    func(rank int) shard.Value { return shard.Slice(make([]float32, 1+rank)) },
		"differs between ranks 0 and 1":                   func(rank int) shard.Value { return shard.Slice([]int{rank}) },
		"use shard.PerRank":                               func(rank int) shard.Value { return shard.JSON(&rank) },
		"different attributes":                            func(rank int) shard.Value { return rows(2*rank, 2).WithAttr("k", fmt.Sprint(rank)) },
		"shared on rank 0 and per-rank on rank 1": func(rank int) shard.Value {
			return []shard.Value{shard.JSON(new(1)), shard.PerRank(shard.JSON(new(1)))}[rank]
		},
		"but not of rank 0": func(int) shard.Value { return shard.JSON(new(1)) },
	} {
		t.Run(want, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.CheckReplicas = strings.HasPrefix(want, "differs")
				errs := s.launch(2).saveStates(func(rank int) shard.State {
					if rank == 0 && strings.HasSuffix(want, "not of rank 0") {
						return nil
					}
					return shard.State{"x": value(rank)}
				})
				s.all(errs, checkpoint.ErrRefused, `"x"`, want)
				s.wantSteps()
			})
		})
	}
}

func TestAnEmptyStateIsNoCheckpoint(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 1
		m := s.launch(2)
		m.commit(1)
		s.all(m.each(func(job *checkpoint.Job) error {
			id, err := job.Save(s.ctx, 2, shard.State{})
			if err != nil {
				return err
			}
			return job.Wait(s.ctx, id)
		}), checkpoint.ErrRefused)
		if list := s.list(); len(list) != 1 || list[0].Step != 1 || list[0].Class != tier.Hot {
			s.Errorf("the run has %+v", list)
		}
	})
}

func TestALostSaveIsAbandonedOnlyWhenItIsNext(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 2 && isUpload(rank, op) })
		m.save(1)
		var lost checkpoint.ID
		errs := m.each(func(job *checkpoint.Job) error {
			if job.Rank() != 1 {
				return second(s.saveOn(job, 2, checkpoint.SaveOptions{}))
			}
			cancelled, cancel := context.WithCancel(s.ctx)
			cancel()
			_, state := model(job, 2)
			var err error
			lost, err = job.Save(cancelled, 2, state)
			return err
		})
		s.is(errs[1], context.Canceled)
		last := m.save(3)
		settle()
		s.heal()
		s.ok(m.wait(last)...)
		s.all(m.wait(lost), checkpoint.ErrAbandoned)
		s.wantSteps(1, 3)
	})
}

func TestAFailedSaveDoesNotTakeALocalOnlyOneWithIt(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		m.saveWith(2, checkpoint.SaveOptions{LocalOnly: true})
		s.all(m.wait(m.failOn(1, 3)), checkpoint.ErrAbandoned, "out of space")
		settle()
		m.crash()
		s.launch(2).restore(2)
	})
}
