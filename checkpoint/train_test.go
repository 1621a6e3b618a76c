package checkpoint_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// adder is a trainer whose state is the sum of its steps. It replaces its slice at each.
type adder struct {
	Sum    []int64
	before func(step int64) error `cairn:"-"`
}

func (s *site) train(c *adder) error {
	cfg := s.config
	cfg.Store, cfg.World = s.client(0), 1
	cfg.SetSeams(s.disks[0], testChunk, testBlock)
	return checkpoint.Train(s.ctx, cfg, func() shard.State { return shard.Of(c) }, func(_ context.Context, step int64) error {
		time.Sleep(time.Second)
		c.Sum = []int64{c.Sum[0] + step}
		return c.before(step)
	})
}

func newAdder(at int64, do func() error) *adder {
	return &adder{Sum: []int64{0}, before: func(step int64) error {
		if step == at {
			return do()
		}
		return nil
	}}
}

func TestTrainResumesStopsAndFinishes(t *testing.T) {
	onSite(t, func(s *site) {
		if err := s.train(newAdder(0, nil)); err == nil || !strings.Contains(err.Error(), "no save") {
			s.Errorf("an empty schedule gave %v", err)
		}
		stop, bug := make(chan struct{}), errors.New("a bug")
		s.config.Schedule = checkpoint.Schedule{EverySteps: 10, LastStep: 33, Stop: stop}
		s.is(s.train(newAdder(20, func() error { return bug })), bug, "step 20")
		s.wantSteps(10)

		s.is(s.train(newAdder(14, func() error { close(stop); time.Sleep(time.Second); return nil })), checkpoint.ErrStopped, "(request) after step 14")
		s.config.Schedule.Stop = nil
		for _, c := range []*adder{newAdder(14, func() error { return bug }), newAdder(34, func() error { return bug })} {
			if err := s.train(c); err != nil || c.Sum[0] != 33*34/2 {
				s.Errorf("got %d and %v", c.Sum, err)
			}
		}
		s.wantSteps(10, 14, 20, 30, 33)
	})
}

func TestTrainDoesNotCallAStopCleanIfItsSaveFailed(t *testing.T) {
	onSite(t, func(s *site) {
		stop := make(chan struct{})
		s.config.Schedule = checkpoint.Schedule{LastStep: 33, Stop: stop}
		s.fail(errOutage, isUpload)
		if err := s.train(newAdder(5, func() error { close(stop); return nil })); err == nil || errors.Is(err, checkpoint.ErrStopped) {
			s.Error(err)
		}
	})
}

func TestTrainRefusesACheckpointThatHasMoreThanItsState(t *testing.T) {
	onSite(t, func(s *site) {
		s.ok(s.launch(1).saveStates(func(int) shard.State { return shard.Of(&struct{ Sum, Moments []int64 }{[]int64{1}, []int64{2}}) })...)
		s.config.Schedule.LastStep = 2
		s.is(s.train(newAdder(0, nil)), shard.ErrMismatch, "Moments")
	})
}
