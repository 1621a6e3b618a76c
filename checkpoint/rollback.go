package checkpoint

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/job/session"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/shard"
)

// Rollback takes the running job back to a checkpoint, as after a loss spike. It
// discards the job's saves that have not committed, makes the checkpoint the run's latest, and
// loads it into state. Later checkpoints become [StatusRejected], and no restart brings them back.
// Train on from the step that it returns.
//
// Every rank calls it, and it waits for them all. Rank 0's selector counts. It waits for a save
// that is still being uploaded only if [AtStep] or [WithID] names that, or if there is nothing else
// to choose. It cannot choose a local-only save, or one from before [Job.StartOver]. Weights can be
// ruined before they are NaN, so prefer the last save at which the loss was calm to [NoNaN].
//
// If there is no such checkpoint, nothing has changed and the job can go on. A damaged one makes it
// fall back as [Job.Restore] does. If the load fails, the rollback stands, and Restore can be
// tried. If the ranks lose each other in between, it stands too, but the job is closed.
func (j *Job) Rollback(ctx context.Context, to Selector, state shard.State) (Restored, error) {
	target := j.target(to)
	target.Invalid = place.CheckDescribed(state)
	return j.rollBack(ctx, target, func(ctx context.Context, s *Snapshot) error { return s.Load(ctx, state) })
}

// RollbackFunc is to [Job.Rollback] as [Job.RestoreFunc] is to [Job.Restore].
func (j *Job) RollbackFunc(ctx context.Context, to Selector, load func(context.Context, *Snapshot) error) (Restored, error) {
	return j.rollBack(ctx, j.target(to), load)
}

func (j *Job) target(to Selector) session.Target {
	target := session.Target{Find: func(cat *catalog.Catalog) (*catalog.Row, error) { return to.find(cat, j.cfg.Store) }}
	if to.match != nil {
		target.Names = func(id format.ID, step int64) bool { return to.match(&catalog.Row{ID: id, Step: step}) }
	}
	return target
}

func (j *Job) rollBack(ctx context.Context, to session.Target, load func(context.Context, *Snapshot) error) (Restored, error) {
	if err := j.changeGeneration(ctx, to); err != nil {
		return Restored{}, fmt.Errorf("rollback: %w", err)
	}
	from, _, err := j.RestoreFunc(ctx, load)
	if err != nil {
		return Restored{}, fmt.Errorf("rolled back, but could not %w", err)
	}
	return from, nil
}

// changeGeneration ends the session with a rollback, and starts another.
func (j *Job) changeGeneration(ctx context.Context, to session.Target) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(j.life, func() { cancel(ErrClosed) })()
	old, release, err := j.sessions.hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	cat, err := old.Rollback(ctx, to)
	if err != nil {
		return err
	}
	if row := cat.Latest(); row != nil { // Or else it has been marked damaged since, which the restore reports.
		j.node.log.Warn("rolled back", "id", row.ID, "step", row.Step)
	}
	err = j.startSession(ctx, old, func(m *join.Member) (join.Joined, error) { return m.Rejoin(ctx, cat) })
	if err != nil {
		return fmt.Errorf("the run has been rolled back, but this job cannot go on, so start it again: %w", err)
	}
	return nil
}
