package checkpoint_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// These tests show that a job cannot commit once another launch, or a rollback, has
// replaced it.

func TestSecondLaunchFencesTheFirst(t *testing.T) {
	onSite(t, func(s *site) {
		old := s.launch(2)
		old.commit(1)
		s.fail(errOutage, func(_ int, op memstore.Op) bool { return isUpload(0, op) })
		pending := old.save(2)
		s.loseDisks()
		s.launch(2).restore(1)
		s.heal()
		s.all(old.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, 3, checkpoint.SaveOptions{})) }), checkpoint.ErrFenced)
		s.all(old.wait(pending), checkpoint.ErrFenced)
		_, errs := old.tryRestore()
		s.all(errs, checkpoint.ErrFenced)
		s.all(old.each((*checkpoint.Job).Close), checkpoint.ErrFenced)
		s.wantSteps(1)
	})
}

func TestAJobOfADeletedRunCannotTouchItsSuccessor(t *testing.T) {
	onSite(t, func(s *site) {
		old := s.launch(1)
		old.commit(7)
		s.ok(s.store.Remove(s.ctx, s.store.Names()...))
		m := s.launch(1).restore(0) // the same generation, ids and spool, in another run
		s.is(second(s.saveOn(old.jobs[0], 8, checkpoint.SaveOptions{})), checkpoint.ErrFenced, "another run")
		m.commit(1, 2)
		m.restore(2)
		s.wantSteps(1, 2)
	})
}

func TestRollbackHolds(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true // so that only the floor stands in the way of step 4
		m := s.launch(2)
		m.commit(1, 2, 3)
		s.fail(errOutage, isUpload)
		pending := m.save(4)
		s.ok(second(s.run().Rollback(s.ctx, checkpoint.AtStep(2))))
		s.heal()
		s.all(m.wait(pending), checkpoint.ErrFenced)
		s.is(second(s.run().Rollback(s.ctx, checkpoint.AtStep(3))), checkpoint.ErrNotFound, "rolled back")
		s.launch(2).restore(2).crash()

		s.ok(s.store.Remove(s.ctx, "catalog"))
		_, _, err := checkpoint.Repair(s.ctx, s.store, s.runOptions())
		s.ok(err)
		m = s.launch(2).restore(2)
		m.commit(3)
		m.close()
		s.launch(1).restore(3) // it was an action, and does not rewind again
	})
}

func TestImportFencesNoJobUnlessForced(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		opts := checkpoint.ImportOptions{Step: 9, Metadata: map[string]string{"format": "pt"}}
		s.is(second(s.run().Import(s.ctx, someWeights(), opts)), checkpoint.ErrBusy)
		m.commit(2)
		opts.Force = true
		s.ok(second(s.run().Import(s.ctx, someWeights(), opts)))
		s.is(second(s.saveOn(m.jobs[0], 3, checkpoint.SaveOptions{})), checkpoint.ErrFenced)
		s.wantSteps(1, 2, 9)
		if got, _ := json.Marshal(s.open(checkpoint.Latest()).Metadata()); string(got) != `{"format":"pt"}` {
			s.Errorf("the metadata is %s", got)
		}
	})
}

func TestAnImportWhoseShardAJobHasCollectedSaysThatItWasFenced(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			err := do(ctx)
			if op.Kind == memstore.OpCreate && strings.HasSuffix(op.Name, "2-1/rank-0.shard") {
				time.Sleep(time.Minute)
			}
			return err
		})
		run, imported := s.run(), make(chan error)
		go func() { imported <- second(run.Import(s.ctx, someWeights(), checkpoint.ImportOptions{Step: 9})) }()
		time.Sleep(time.Second)
		s.ok(second(s.run().Rollback(s.ctx, checkpoint.Latest()))) // or the job would salvage the import
		s.launch(1).restore(1).commit(2)
		s.is(<-imported, checkpoint.ErrFenced)
		s.wantSteps(1, 2)
	})
}
