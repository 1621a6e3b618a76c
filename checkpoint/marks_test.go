package checkpoint_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about pins and tags, and the pin that a reader takes.

func TestPinsAndTagsProtect(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3, 4, 5)
		run := s.run()
		s.ok(second(run.Pin(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "paper"})),
			second(run.Pin(s.ctx, checkpoint.AtStep(2), checkpoint.Mark{Name: "demo", Expires: time.Now().Add(day)})),
			second(run.Tag(s.ctx, checkpoint.AtStep(3), checkpoint.Mark{Name: "best"})),
			second(run.Tag(s.ctx, checkpoint.AtStep(4), checkpoint.Mark{Name: "best"})))
		for _, which := range []checkpoint.Selector{checkpoint.AtStep(1), checkpoint.Tagged("best"), checkpoint.Latest()} {
			s.is(second(run.Remove(s.ctx, which)), checkpoint.ErrProtected)
		}
		s.prune(retention.Policy{MaxBytes: 1})
		s.wantSteps(1, 2, 4, 5)
		time.Sleep(2 * day)
		s.is(second(run.Unpin(s.ctx, checkpoint.AtStep(1), "typo")), checkpoint.ErrNotFound)
		s.ok(second(run.Untag(s.ctx, "best")), second(run.Remove(s.ctx, checkpoint.AtStep(4))))
		s.prune(retention.Policy{ModifiedWithin: time.Hour})
		s.wantSteps(1, 5)
		s.verify()
	})
}

func TestPinningAgainNeverShortensAPin(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3, 4)
		soon, later := time.Now().Add(time.Hour), time.Now().Add(3*day)
		for step, expiries := range map[int64][]time.Time{1: {{}, soon}, 2: {soon, later, soon}, 3: {soon, soon}} {
			for _, expires := range expiries {
				s.ok(second(s.run().Pin(s.ctx, checkpoint.AtStep(step), checkpoint.Mark{Name: "manual", Expires: expires})))
			}
		}
		time.Sleep(day)
		s.prune(retention.Policy{Last: 1})
		s.wantSteps(1, 2, 4)
	})
}

func TestAReaderHoldsAPinOrIsToldThatItIsGone(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		s.history(1, 1, 2, 3)
		pinned, err := s.run().Open(s.ctx, checkpoint.AtStep(1))
		s.ok(err, pinned.Load(s.ctx, someWeights()))
		s.fail(tier.ErrDenied, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpSwap })
		unpinned, err := s.run().Open(s.ctx, checkpoint.AtStep(2))
		s.ok(err, unpinned.Load(s.ctx, someWeights()))
		s.heal()

		time.Sleep(day)
		s.prune(retention.Policy{Last: 1})
		s.ok(pinned.Load(s.ctx, someWeights()), pinned.Close())
		if err := unpinned.Load(s.ctx, someWeights()); !errors.Is(err, checkpoint.ErrGone) || errors.Is(err, checkpoint.ErrCorrupt) {
			s.Errorf("got %v", err)
		}
		s.prune(retention.Policy{Last: 1})
		s.wantSteps(3)
	})
}

func TestAReaderInACrowdGetsItsPinLater(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		var crowd []*checkpoint.Snapshot
		for range 9 {
			snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(1))
			s.ok(err, snapshot.Load(s.ctx, someWeights()))
			crowd = append(crowd, snapshot)
		}
		for _, snapshot := range crowd[:8] {
			s.ok(snapshot.Close())
		}
		time.Sleep(6 * time.Minute)
		_, err := s.run().Remove(s.ctx, checkpoint.AtStep(1))
		s.is(errors.Join(err, crowd[8].Close()), checkpoint.ErrProtected)
	})
}

func TestAReaderTakesNoRoomUnderTheCap(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		m := s.launch(1)
		for step, loss := range []float64{0.1, 0.5, 0.6} {
			s.ok(m.wait(m.saveWith(int64(step+1), checkpoint.SaveOptions{Metrics: map[string]float64{"loss": loss}}))...)
		}
		snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(2))
		s.ok(err)
		_, state := model(m.jobs[0], 0)
		s.ok(snapshot.Load(s.ctx, state))

		policy := retention.Policy{Last: 1, Best: []retention.Best{{Metric: "loss", N: 1}}, MaxBytes: s.list()[0].StoredBytes * 5 / 2}
		s.prune(policy)
		s.wantSteps(1, 2, 3)
		s.ok(snapshot.Close())
		s.prune(policy)
		s.wantSteps(1, 3)
	})
}
