package checkpoint_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about programs that read a run without being its job.

func TestAReadOnlyRunWritesNothing(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.watch(func(op memstore.Op) {
			if !slices.Contains([]string{memstore.OpLoad, memstore.OpList, memstore.OpRead}, op.Kind) {
				s.Errorf("%s %s", op.Kind, op.Name)
			}
		})
		run, first := s.run(func(o *checkpoint.RunOptions) { o.ReadOnly, o.Spool = true, testSpool }), checkpoint.AtStep(1)
		s.ok(s.open(first).Load(s.ctx, someWeights()), second(run.Prune(s.ctx, checkpoint.PruneOptions{DryRun: true})))
		s.all([]error{
			second(run.Remove(s.ctx, first)), second(run.Pin(s.ctx, first, checkpoint.Mark{Name: "p"})), second(run.Rollback(s.ctx, first)),
			second(run.Prune(s.ctx, checkpoint.PruneOptions{})), second(run.Import(s.ctx, nil, checkpoint.ImportOptions{})),
			second(run.Drain(s.ctx)), second(run.Rehydrate(s.ctx, first)),
		}, tier.ErrDenied)
	})
}

func TestAnEvaluatorScoresWhatItFollows(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Best = []retention.Best{{Metric: "loss", N: 1, Unscored: 2}}
		run, m := s.run(), s.launch(2)
		ctx, cancel := context.WithCancel(s.ctx)
		var seen []int64
		done := make(chan error)
		go func() {
			var errs []error
			for c, err := range run.Follow(ctx, 0) {
				seen = append(seen, c.Step)
				loss := []float64{math.NaN(), 0.1, math.Inf(1), 0.5, 0.7}[c.Step-1]
				errs = append(errs, err, second(run.SetMetrics(s.ctx, checkpoint.WithID(c.ID), map[string]float64{"loss": loss})))
			}
			done <- errors.Join(errs...)
		}()
		for step := range int64(5) {
			m.commit(step + 1)
			settle()
		}
		cancel()
		if s.ok(<-done); !slices.Equal(seen, []int64{1, 2, 3, 4, 5}) {
			s.Errorf("followed %v", seen)
		}
		s.wantSteps(2, 5)
	})
}

func TestFollowNeverGoesBack(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3)
		dst := newSite(s.T)
		s.ok(second(dst.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})))
		ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
		defer cancel()
		for c, err := range dst.run().Follow(ctx, 0) {
			if s.ok(err); c.Step != 3 {
				s.Fatalf("followed to step %d", c.Step)
			}
			s.ok(second(dst.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})))
		}
	})
}

func TestPrefetchMendsItsCache(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.loseDisks()
		run := s.run(func(o *checkpoint.RunOptions) { o.Spool = testSpool })
		s.disks[0].SetCapacity(100)
		s.is(second(run.Prefetch(s.ctx, checkpoint.Latest(), nil)), checkpoint.ErrNoSpace)
		s.disks[0].SetCapacity(1 << 20)
		s.ok(second(run.Prefetch(s.ctx, checkpoint.Latest(), nil)))
		s.flipSpool(0, ".cache", -1)
		s.ok(second(run.Prefetch(s.ctx, checkpoint.Latest(), nil)))
		if got := s.launch(1).restore(1).jobs[0].Stats().DownloadedBytes; got != 0 {
			s.Errorf("downloaded %d bytes", got)
		}
	})
}
