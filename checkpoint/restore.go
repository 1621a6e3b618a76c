package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/shard"
)

// Restored says what a restore loaded.
type Restored struct {
	Checkpoint
	// Skipped has the newer checkpoints that this restore found damaged, and the
	// newest sound one if that is archived. Tell somebody if there are any: the
	// job has gone further back than it should.
	Skipped []Checkpoint
}

// Restore loads the latest checkpoint into state, whatever layout and world size
// it was saved with. It reads from the spool where that has the bytes, and
// verifies every one. Every rank calls it, and it succeeds on all with the same
// checkpoint, or on none.
//
// Found is false only if the run has never had a checkpoint; state is then
// untouched. If a checkpoint is corrupt, it is marked damaged and all ranks fall
// back to the one before. If none is left, or the newest is being rehydrated,
// or the store cannot be reached, or the state does not match, that is an error.
//
// It first waits for this job's own saves, so it sees the last of them.
func (j *Job) Restore(ctx context.Context, state shard.State) (from Restored, found bool, err error) {
	return j.RestoreFunc(ctx, func(ctx context.Context, s *Snapshot) error { return s.Load(ctx, state) })
}

// RestoreFunc is [Job.Restore] for a trainer that must see what was saved before
// it can say what to load. It calls load with the checkpoint, which is valid for
// that call, and again with an older one if any rank finds it corrupt.
func (j *Job) RestoreFunc(ctx context.Context, load func(context.Context, *Snapshot) error) (from Restored, found bool, err error) {
	ctx, done := j.collective(ctx)
	defer done()
	// Every call must count, or a rank would take an earlier round's answer.
	round := fmt.Sprintf("restore-%d", j.restores.Add(1))
	j.ledger.CountRestore()
	release, err := j.takeTurn(ctx)
	if err != nil {
		return Restored{}, false, fmt.Errorf("restore: %w", err)
	}
	defer release()
	// After an error or a panic the buffers may be half filled, and must not become
	// the latest checkpoint.
	j.setMaySave(false)
	if from, found, err = j.restore(ctx, round, load); err != nil {
		if cause := context.Cause(ctx); errors.Is(cause, ErrFenced) {
			err = cause
		}
		return Restored{}, false, fmt.Errorf("restore: %w", err)
	}
	j.setMaySave(true)
	return from, found, nil
}

// StartOver lets the job save without having restored. The run's checkpoints
// stay, subject to retention, and this job's become the latest.
func (j *Job) StartOver() { j.setMaySave(true) }

func (j *Job) setMaySave(may bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.maySave = may
}

// choice is rank 0's word on which checkpoint to load.
type choice struct {
	Row      *catalog.Row `json:"row"`                // nil for a fresh run, or once all have loaded
	Damaged  *catalog.Row `json:"damaged,omitempty"`  // the last choice, if that is why there is another
	Archived *catalog.Row `json:"archived,omitempty"` // a newer one that would have been chosen
}

// verdict is a rank's vote on a choice.
type verdict struct {
	Tried   format.ID     `json:"tried"` // it loaded this, unless the rest says otherwise
	Failure *fault.Remote `json:"failure,omitempty"`
	Damage  string        `json:"damage,omitempty"`
	Holder  format.ID     `json:"holder,omitzero"`
}

func (j *Job) restore(ctx context.Context, round string, load func(context.Context, *Snapshot) error) (from Restored, found bool, err error) {
	settling, cancel := wait.Limit(ctx, j.cfg.DrainTimeout)
	unsettled := j.drainer.Settle(settling, round+"-local", j.cfg.CommitTimeout)
	cancel()

	choosing, cancel := wait.Limit(ctx, j.cfg.Timeout)
	next, err := group.Broadcast(choosing, j.group, round, func() (choice, error) {
		if unsettled != nil {
			return choice{}, unsettled
		}
		return j.choose(choosing, nil, nil)
	})
	cancel()
	if errors.Is(err, ErrTimeout) && !errors.Is(err, ErrPeer) && j.cfg.Rank != 0 {
		err = fmt.Errorf("waiting for rank 0 of %d to choose a checkpoint: %w", j.cfg.World, err)
	}

	for attempt := 1; err == nil && next.Row != nil; attempt++ {
		row := next.Row
		if a := next.Archived; a != nil && !slices.ContainsFunc(from.Skipped, func(c Checkpoint) bool { return c.ID == ID(a.ID) }) {
			from.Skipped = append(from.Skipped, describe(a))
			j.node.log.Error("checkpoint is archived; falling back to an older one", "id", a.ID, "step", a.Step)
		}
		from.Checkpoint, found = describe(row), true
		next, err = j.vote(ctx, fmt.Sprintf("%s-%d", round, attempt), row, func() (verdict, error) {
			return j.try(ctx, row, unsettled, load)
		})
		if next.Damaged != nil {
			j.drainer.Refresh()(ctx) // or else this rank's next save could borrow from it
			from.Skipped = append(from.Skipped, describe(next.Damaged))
			j.node.log.Error("checkpoint is damaged; falling back to an older one", "id", row.ID, "step", row.Step, "damage", next.Damaged.Damage)
		}
	}
	if err == nil && found {
		j.node.log.Info("restored", "id", from.ID, "step", from.Step)
		if j.cfg.Rank == 0 {
			j.stamp(ctx, from.Checkpoint)
		}
	}
	return from, found, err
}

// vote has this rank try a checkpoint, and returns what rank 0 makes of all the
// verdicts. If try panics, the other ranks hear of that before the panic goes on.
func (j *Job) vote(ctx context.Context, round string, row *catalog.Row, try func() (verdict, error)) (next choice, err error) {
	v, patience := verdict{Failure: fault.ToRemote(errPanicked)}, partingTime
	defer func() {
		v.Tried = row.ID
		voting, cancel := wait.Limit(ctx, patience)
		defer cancel()
		var agreeErr error
		next, agreeErr = group.Agree(voting, j.group, round, v, func(votes []verdict) (choice, error) { return j.judge(voting, row, votes) })
		err = cmp.Or(err, agreeErr)
	}()
	v, err = try()
	patience = j.cfg.Timeout
	return choice{}, err
}

// try loads one checkpoint. The error is one that no fallback can mend.
func (j *Job) try(ctx context.Context, row *catalog.Row, err error, load func(context.Context, *Snapshot) error) (verdict, error) {
	cfg := j.node.fetchConfig(j.group.Term.Run)
	cfg.Rank, cfg.World = j.cfg.Rank, j.cfg.World
	s := &Snapshot{checkpoint: describe(row)}
	// Each rank makes a few requests of the manifest and of rank 0's shard.
	if err = cmp.Or(err, wait.Stagger(ctx, 3*j.cfg.Rank, j.cfg.World)); err == nil {
		if err = s.open(ctx, cfg, j.group.Term.Run); err == nil {
			err = load(ctx, s)
		}
	}
	s.closed.Store(true)
	// What the snapshot saw counts, not what load made of it.
	if damage := s.damage.Load(); damage != nil {
		return verdict{Damage: fault.ShortText(damage), Holder: damage.Save}, nil
	}
	return verdict{Failure: fault.ToRemote(err)}, err
}

func (j *Job) judge(ctx context.Context, row *catalog.Row, votes []verdict) (choice, error) {
	var damages []verdict
	for rank, v := range votes {
		if v.Failure != nil {
			return choice{}, fmt.Errorf("%w: rank %d: %w", ErrPeer, rank, v.Failure)
		}
		if v.Tried != row.ID {
			return choice{}, fmt.Errorf("%w: rank %d loaded %s, and not %s", ErrPeer, rank, v.Tried, row.ID)
		}
		if v.Damage != "" {
			damages = append(damages, v)
		}
	}
	if damages == nil {
		return choice{}, nil
	}
	return j.choose(ctx, row, damages)
}

// choose marks the last choice as damaged, if there was one, and makes the next.
func (j *Job) choose(ctx context.Context, last *catalog.Row, damages []verdict) (choice, error) {
	var cat *catalog.Catalog
	err := wait.Retry(ctx, wait.Briefly, func() (err error) {
		cat, err = catalog.Update(ctx, j.cfg.Store, func(c *catalog.Catalog) error {
			for _, v := range damages {
				c.MarkDamaged(last.ID, v.Holder, v.Damage)
			}
			return c.Check(j.group.Term)
		})
		return err
	})
	if err != nil || len(cat.Rows) == 0 && last == nil {
		return choice{}, err
	}
	var next choice
	if last != nil {
		next.Damaged = cat.Row(last.ID)
		j.drainer.Refresh()(ctx)
	}
	if newest := cat.Newest((*catalog.Row).Good); newest != nil && newest.Rehydrating {
		return next, newest.CheckRestorable() // somebody wants it, and training on would bury it
	} else if newest != nil && newest.Archived() {
		next.Archived = newest
	}
	next.Row, err = Latest().find(cat, j.cfg.Store)
	return next, err
}

func (j *Job) stamp(ctx context.Context, c Checkpoint) {
	if time.Since(c.Accessed) < catalog.AccessInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, courtesyTimeout)
	defer cancel()
	_, err := catalog.Update(ctx, j.cfg.Store, func(cat *catalog.Catalog) error {
		cat.NoteAccess(format.ID(c.ID), time.Now())
		return nil
	})
	if err != nil {
		j.node.log.Warn("failed to record the access", "id", c.ID, "error", err)
	}
}
