package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Target says which checkpoint to roll back to. Rank 0's counts.
type Target struct {
	// Find chooses it in a catalog.
	Find func(*catalog.Catalog) (*catalog.Row, error)
	// Names reports whether a save that has yet to commit is the very one that is asked for. It is
	// nil if the checkpoint is chosen by comparison.
	Names func(id format.ID, step int64) bool
	// Invalid says what is wrong with the caller's state. It fails the call on every rank.
	Invalid error
}

// Rollback is the first half of a rollback in place. Once every rank has called it, rank 0 makes
// one swap, which rejects the later checkpoints, abandons all pending saves, and begins the job's
// next generation. A crash leaves either all of that or none.
//
// It returns the catalog in which that generation is forming. The session has then ended, and the
// caller must join the new generation. After an error the session goes on, unless the error says
// that the swap may have landed.
func (s *Session) Rollback(ctx context.Context, to Target) (*catalog.Catalog, error) {
	bound, done := s.bind(ctx)
	defer done()
	round := s.countRollback()
	release, err := s.takeTurn(bound)
	if err != nil {
		return nil, err
	}
	defer release()
	s.releaseSalvage()

	// The catalog says how the round has ended. Its outcome may be lost, since the swap fences
	// the generation in which the ranks are talking.
	roundErr := s.agreeToRollBack(bound, round, to)
	var cat *catalog.Catalog
	bound, cancel := wait.Limit(bound, s.cfg.Timeout)
	defer cancel()
	err = wait.Retry(bound, wait.Briefly, func() (err error) {
		cat, err = catalog.Load(bound, s.cfg.Store)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("it may have taken effect, so call it again or end the job: %w", cmp.Or(roundErr, err))
	}
	if cat.Launch.ID != s.successorID() || cat.Phase != catalog.Forming {
		return nil, cmp.Or(to.Invalid, cat.Check(s.group.Term), roundErr, fault.ErrLostCatalog)
	}
	s.Halt()
	s.drainer.Update(func(l *ledger.Ledger) { l.Observe(cat) }) // The figures then have the last commits.
	s.drainer.Destination.Release()
	return cat, nil
}

func (s *Session) countRollback() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rollbacks++
	return fmt.Sprintf("rollback-%d", s.rollbacks)
}

// successorID is the id of the launch that a rollback of this session begins. Only the session's
// own ranks know it, so no other process takes a seat there.
func (s *Session) successorID() string { return "rollback of " + s.group.Term.Token.String() }

func (s *Session) agreeToRollBack(ctx context.Context, round string, to Target) error {
	ctx, unwatch := s.drainer.While(ctx, func(l *ledger.Ledger) error {
		if s.cfg.Rank == 0 && l.Catalog().Launch.ID == s.successorID() { // It has yet to tell the others.
			return nil
		}
		return l.CheckRanksMayAnswer()
	})
	defer unwatch()
	ctx, cancel := s.pulse.Limit(ctx, s.cfg.Timeout)
	defer cancel()
	_, err := group.Agree(ctx, s.group, round, fault.ToRemote(to.Invalid), func(votes []*fault.Remote) (bool, error) {
		for rank, invalid := range votes {
			if invalid != nil {
				return false, fmt.Errorf("%w: rank %d: %w", fault.ErrPeer, rank, invalid)
			}
		}
		if err := s.awaitWanted(ctx, to); err != nil {
			return false, err
		}
		return true, s.swapBack(ctx, to)
	})
	if errors.Is(err, fault.ErrTimeout) {
		err = fmt.Errorf("%w; every rank must call Rollback at the same point", err)
	}
	return err
}

// find refuses a checkpoint from before the job started over, which is of another training.
func (s *Session) find(cat *catalog.Catalog, to Target) (*catalog.Row, error) {
	row, err := to.Find(cat)
	switch {
	case errors.Is(err, fault.ErrNotFound):
		return nil, fmt.Errorf("%w (a save cannot be chosen if it is local-only, or has been skipped or pruned)", err)
	case err == nil && row.History != s.currentHistory():
		return nil, fmt.Errorf("%w: %s (step %d) is from before a StartOver; to go back to it, use `cairn rollback`", fault.ErrNotFound, row.ID, row.Step)
	}
	return row, err
}

// awaitWanted waits for the pending saves that must not be discarded: the one from which the job
// has resumed, one that the target names, and any that may give it something to choose.
func (s *Session) awaitWanted(ctx context.Context, to Target) error {
	await := func(id format.ID) error {
		if err := s.drainer.Wait(ctx, id); !errors.Is(err, fault.ErrAbandoned) {
			return err
		}
		return nil
	}
	if s.draft != nil {
		if err := await(s.draft.Row.ID); err != nil {
			return err
		}
	}
	for _, save := range drain.View(s.drainer, (*ledger.Ledger).Queued) {
		if !s.needs(to, save) {
			continue
		}
		if err := await(save.ID); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) needs(to Target, pending ledger.Head) bool {
	if to.Names != nil {
		return to.Names(pending.ID, pending.Step)
	}
	_, err := s.find(s.drainer.Catalog(), to)
	return err != nil
}

func (s *Session) swapBack(ctx context.Context, to Target) error {
	next := s.cfg.NewLaunch(s.successorID())
	var target format.ID
	cat, err := upkeep.UpdateMakingRoom(ctx, s.cfg.Store, func(c *catalog.Catalog) error {
		if c.Launch.Token == next.Token { // An earlier try has landed.
			return nil
		}
		row, err := s.find(c, to)
		if err != nil {
			return err
		}
		target = row.ID
		return c.RollbackJob(s.group.Term, target, catalog.ToolLaunch(""), next)
	})
	if err == nil {
		upkeep.MarkRejected(ctx, s.cfg.Store, cat, target, s.cfg.Logger)
	}
	return err
}

// Succeed has a new session take over what outlasts a rollback: the figures, and any request to
// stop. Call it before any other method.
func (s *Session) Succeed(old *Session) {
	earlier := old.Stats()
	if row := s.drainer.Catalog().Latest(); row != nil {
		earlier.LocalStep, earlier.CommittedStep = row.Step, row.Step
	}
	s.earlier, s.salvaged = &earlier, old.Salvaged()
	s.pacer.Stop(old.pacer.Request())
}

func (s *Session) precedesRollback(id format.ID) bool {
	return s.earlier != nil && id.Generation < s.group.Term.Generation
}

// checkSurvived fails unless a save from before the rollback is still a checkpoint.
func (s *Session) checkSurvived(id format.ID) error {
	if row := s.drainer.Catalog().Row(id); row == nil || row.Rejected {
		return fmt.Errorf("%w: the job has rolled back since %s, which is not a checkpoint now", fault.ErrAbandoned, id)
	}
	return nil
}
