package checkpoint_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about moving checkpoints to colder access tiers, and back.

func TestArchiveAndRehydrate(t *testing.T) {
	onSite(t, func(s *site) {
		s.store.SetRehydration(10 * time.Hour)
		s.history(2, 1, 2, 3)
		time.Sleep(40 * day)
		s.prune(retention.Policy{Moves: []retention.Move{{To: retention.Archive, After: 30 * day}}})
		statuses := func() string {
			list := s.list()
			return fmt.Sprintf("%s %s %s", list[0].Status, list[1].Status, list[2].Status)
		}
		if got := statuses(); got != "archived archived ok" {
			s.Fatal(got)
		}
		s.loseDisks()
		s.launch(2).restore(3).close() // what it borrows from step 1 has stayed warm
		s.is(s.open(checkpoint.AtStep(2)).Load(s.ctx, someWeights()), checkpoint.ErrArchived, "cairn rehydrate")
		s.is(second(s.run().Rollback(s.ctx, checkpoint.AtStep(2))), checkpoint.ErrArchived)

		for _, want := range []checkpoint.Status{checkpoint.StatusRehydrating, checkpoint.StatusRehydrating, checkpoint.StatusOK} {
			c, err := s.run().Rehydrate(s.ctx, checkpoint.AtStep(2))
			if s.ok(err); c.Status != want {
				s.Fatalf("it is %s, want %s", c.Status, want)
			}
			time.Sleep(6 * time.Hour)
		}
		s.ok(s.open(checkpoint.AtStep(2)).Load(s.ctx, someWeights()))
	})
}

func TestAnAccountWithoutTiersSaysSo(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		s.history(1, 1, 2)
		time.Sleep(40 * day)
		s.fail(errors.ErrUnsupported, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpClass })
		policy := retention.Policy{Moves: []retention.Move{{To: retention.Archive, Idle: day}}}
		s.is(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &policy})), errors.ErrUnsupported)
		if c := s.list()[0]; c.Status != checkpoint.StatusOK {
			s.Errorf("it is %s", c.Status)
		}
	})
}

func TestARestoreNeverPassesOverTheArchiveInSilence(t *testing.T) {
	onSite(t, func(s *site) {
		s.store.SetRehydration(30 * time.Minute)
		s.config.Transfer.FullUploads = true
		s.history(2, 1, 2, 3)
		s.ok(second(s.run().Pin(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "milestone"})))
		time.Sleep(40 * day)
		s.prune(retention.Policy{Moves: []retention.Move{{To: retention.Archive, After: 30 * day}}})
		s.flip("1-3/rank-0.shard", 0)
		s.loseDisks()

		m := s.launch(2)
		from, errs := m.tryRestore()
		s.ok(errs...)
		if f := from[1]; f.Step != 1 || len(f.Skipped) != 2 || f.Skipped[1].Status != checkpoint.StatusArchived {
			s.Errorf("restored step %d, and skipped %+v", f.Step, f.Skipped)
		}
		s.ok(second(s.run().Rehydrate(s.ctx, checkpoint.AtStep(2))))
		_, errs = m.tryRestore()
		s.all(errs, checkpoint.ErrArchived, "rehydrate")

		time.Sleep(time.Hour) // The job polls all this time, so a longer one is slow.
		s.ok(second(s.run().Rehydrate(s.ctx, checkpoint.AtStep(2))))
		m.restore(2)
	})
}

func TestArchivedRowsRehydrateAtOnceInAStoreWithoutTiers(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		time.Sleep(40 * day)
		s.prune(retention.Policy{Moves: []retention.Move{{To: retention.Archive, After: 30 * day}}})
		if c := s.list()[0]; c.Status != checkpoint.StatusArchived {
			s.Fatalf("it is %s", c.Status)
		}
		plain := memstore.New()
		for _, name := range s.store.Names() {
			data, _ := s.store.Get(name)
			plain.Put(name, data)
		}
		run, err := checkpoint.OpenRun(s.ctx, struct{ tier.Store }{plain}, s.runOptions())
		s.ok(err)
		if c, err := run.Rehydrate(s.ctx, checkpoint.AtStep(1)); err != nil || c.Status != checkpoint.StatusOK {
			s.Errorf("it is %s, with error %v", c.Status, err)
		}
	})
}
