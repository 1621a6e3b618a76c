package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Loader reads one checkpoint into the caller's state. It returns the fetcher that it used, or
// damage if it found the checkpoint corrupt, which makes every rank fall back to an older one. An
// error fails the restore on every rank.
type Loader func(context.Context, fetch.Config, format.Location, *catalog.Row) (*fetch.Fetcher, *object.Damage, error)

// Restored says what a restore loaded.
type Restored struct {
	Row     *catalog.Row   // nil if the run has never had a checkpoint
	Skipped []*catalog.Row // newer checkpoints that are damaged or archived
	Pending bool           // Row is of the draft, which has not committed.
	// Restarts counts the earlier jobs that have run since Row's own, and left nothing newer.
	Restarts int
	Fetcher  *fetch.Fetcher // that read Row on this rank
	Unloaded []string       // the names that no rank loaded
}

// Restore has every rank load the same checkpoint. Rank 0 names one, each rank loads it and
// votes, and rank 0 names an older one for as long as some rank finds damage.
func (s *Session) Restore(ctx context.Context, load Loader) (Restored, error) {
	ctx, done := s.bind(ctx)
	defer done()
	ctx, unwatch := s.drainer.While(ctx, (*ledger.Ledger).CheckRanksMayAnswer)
	defer unwatch()
	nth := s.countRestore()
	release, err := s.takeTurn(ctx)
	if err != nil {
		return Restored{}, err
	}
	defer release()
	defer s.releaseRelay()
	defer s.releaseSalvage()
	// After an error or a panic the buffers may be half filled, and must not become the
	// latest checkpoint.
	s.forbidSaves()
	restored, err := s.restore(ctx, fmt.Sprintf("%s-%d", restoreRounds, nth), load)
	if err != nil {
		if cause := context.Cause(ctx); errors.Is(cause, fault.ErrFenced) {
			err = cause
		}
		return Restored{}, err
	}
	var history int64
	if restored.Row != nil {
		history = restored.Row.History
		s.pacer.Restored(restored.Row.Step)
		s.drainer.Expect(restored.Fetcher.Share())
		s.forgetRestores(ctx, nth)
	}
	s.allowSaves(history)
	return restored, nil
}

// restoreRounds is what the names of a restore's rounds start with, before the call's number.
const restoreRounds = "restore"

// countRestore returns a call's number. Every call must be counted, even one
// that fails at once, or this rank would later take an earlier round's answer.
func (s *Session) countRestore() int64 {
	s.drainer.Update((*ledger.Ledger).CountRestore)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restores++
	return s.restores
}

// forgetRestores has rank 0 delete the messages of the calls before one in which all ranks have voted.
func (s *Session) forgetRestores(ctx context.Context, nth int64) {
	if s.cfg.Rank == 0 && s.cfg.World > 1 && nth > 1 {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = s.group.Forget(ctx, nth, restoreRounds) // The next call tries again.
	}
}

// StartOver allows calls to Save. If the run has earlier saves, the new ones begin another history.
func (s *Session) StartOver() {
	var history int64
	if len(s.drainer.Catalog().Rows) > 0 || s.draft != nil {
		history = s.group.Term.Generation
	}
	s.pacer.Restored(0)
	s.allowSaves(history)
}

func (s *Session) allowSaves(history int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maySave, s.history = true, history
}

func (s *Session) currentHistory() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history
}

func (s *Session) forbidSaves() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maySave = false
}

// choice is rank 0's message that says which checkpoint to load.
type choice struct {
	Row      *catalog.Row `json:"row"`                // nil for a fresh run, or once all ranks have loaded
	Damaged  *catalog.Row `json:"damaged,omitempty"`  // the last choice, if its damage is why there is another
	Archived *catalog.Row `json:"archived,omitempty"` // a newer one that would have been chosen
	IsDraft  bool         `json:"is_draft,omitempty"` // Row has not committed.
	// Unloaded has the names that no rank loaded, once all ranks have.
	Unloaded fetch.NameSet `json:"unloaded,omitempty"`
}

// vote is a rank's message that says how loading went. It succeeded unless Failure or Damage is set.
type vote struct {
	Tried       format.ID     `json:"tried"`
	Failure     *fault.Remote `json:"failure,omitempty"`
	Damage      string        `json:"damage,omitempty"`
	DamagedSave format.ID     `json:"damaged_save,omitzero"` // the save whose object is damaged
	Unloaded    fetch.NameSet `json:"unloaded,omitempty"`    // the names that this rank did not load
}

func (s *Session) restore(ctx context.Context, round string, load Loader) (from Restored, err error) {
	flushing, cancel := s.pulse.Limit(ctx, s.cfg.DrainTimeout)
	flushErr := s.drainer.FlushForRestore(flushing, round+"-local", s.cfg.DrainTimeout)
	cancel()
	next, err := s.firstChoice(ctx, round, flushErr)

	log := s.cfg.Logger
	for attempt := 1; err == nil && next.Row != nil; attempt++ {
		chosen, row := next, next.Row
		if a := next.Archived; a != nil && !slices.ContainsFunc(from.Skipped, func(r *catalog.Row) bool { return r.ID == a.ID }) {
			from.Skipped = append(from.Skipped, a)
			log.Error("checkpoint is archived; falling back to an older one", "id", a.ID, "step", a.Step)
		}
		from.Row, from.Pending, from.Fetcher = row, chosen.IsDraft, nil
		next, err = s.loadAndVote(ctx, fmt.Sprintf("%s-%d", round, attempt), chosen, func() (fetch.NameSet, *object.Damage, error) {
			// Each rank makes a few requests for the manifest and for rank 0's shard.
			if err := cmp.Or(flushErr, wait.Stagger(ctx, 3*s.cfg.Rank, s.cfg.World)); err != nil {
				return nil, nil, err
			}
			fetcher, damage, err := load(ctx, s.fetchConfig(chosen.IsDraft), format.Location{Run: s.group.Term.Run, ID: row.ID}, row)
			if damage != nil || err != nil {
				return nil, damage, err
			}
			from.Fetcher = fetcher
			return fetcher.Unloaded(), nil, nil
		})
		if next.Damaged != nil {
			s.drainer.AwaitRefresh(ctx) // Otherwise this rank's next save could borrow from it.
			from.Skipped = append(from.Skipped, next.Damaged)
			log.Error("checkpoint is damaged; falling back to an older one", "id", row.ID, "step", row.Step, "damage", next.Damaged.Damage)
		}
	}
	if err != nil || from.Row == nil {
		return from, err
	}
	if from.Fetcher == nil {
		return from, fmt.Errorf("%w: rank 0 has ended the restore, and this rank has not loaded %s", fault.ErrPeer, from.Row.ID)
	}
	from.Restarts, from.Unloaded = s.drainer.Catalog().JobsSince(from.Row.ID), from.Fetcher.Names(next.Unloaded)
	if err := s.reportUnloaded(from); err != nil {
		return from, err
	}
	s.noteRestored(ctx, from)
	return from, nil
}

// firstChoice returns rank 0's choice of the latest checkpoint. If rank 0 could not flush its
// saves, every rank gets that error instead.
func (s *Session) firstChoice(ctx context.Context, round string, flushErr error) (choice, error) {
	ctx, cancel := s.pulse.Limit(ctx, s.cfg.Timeout)
	defer cancel()
	first, err := group.Broadcast(ctx, s.group, round, func() (choice, error) {
		if flushErr != nil {
			return choice{}, flushErr
		}
		return s.choose(ctx, nil, nil)
	})
	if errors.Is(err, fault.ErrTimeout) && !errors.Is(err, fault.ErrPeer) && s.cfg.Rank != 0 {
		err = fmt.Errorf("waiting for rank 0 of %d to choose a checkpoint: %w", s.cfg.World, err)
	}
	return first, err
}

// loadAndVote has this rank load a checkpoint, and returns what rank 0 makes of all the votes.
// It votes in a deferred call, so that the other ranks hear of a panic before the panic goes on.
func (s *Session) loadAndVote(ctx context.Context, round string, chosen choice, load func() (fetch.NameSet, *object.Damage, error)) (next choice, err error) {
	own, limit, patience := vote{Tried: chosen.Row.ID, Failure: fault.ToRemote(errPanicked)}, wait.Limit, PartingTime
	defer func() {
		ctx, cancel := limit(ctx, patience)
		defer cancel()
		var voteErr error
		next, voteErr = group.Agree(ctx, s.group, round, own, func(votes []vote) (choice, error) { return s.tally(ctx, chosen, votes) })
		err = cmp.Or(err, voteErr)
	}()
	unloaded, damage, err := load()
	own.Unloaded = unloaded
	if unloaded != nil { // Rank 0 may have to wait for the salvage.
		s.releaseSalvage()
	}
	own.Failure, limit, patience = fault.ToRemote(err), s.pulse.Limit, s.cfg.Timeout
	if damage != nil {
		own.Damage, own.DamagedSave = fault.ShortText(damage), damage.Save
	}
	return choice{}, err
}

// tally runs on rank 0. Its choice has no row if every rank has loaded the row.
func (s *Session) tally(ctx context.Context, chosen choice, votes []vote) (choice, error) {
	row := chosen.Row
	var damages []vote
	unloaded := votes[0].Unloaded
	for rank, v := range votes {
		unloaded = unloaded.Intersect(v.Unloaded)
		if v.Failure != nil {
			return choice{}, fmt.Errorf("%w: rank %d: %w", fault.ErrPeer, rank, v.Failure)
		}
		if v.Tried != row.ID {
			return choice{}, fmt.Errorf("%w: rank %d loaded %s, and not %s", fault.ErrPeer, rank, v.Tried, row.ID)
		}
		if v.Damage != "" {
			damages = append(damages, v)
		}
	}
	switch {
	case damages == nil && unloaded == nil:
		return choice{}, nil
	case damages == nil:
		return choice{Unloaded: unloaded}, s.holdUnloaded(ctx, chosen)
	case chosen.IsDraft:
		return s.chooseAfterDraft(ctx, damages[0].Damage)
	}
	return s.choose(ctx, row, damages)
}

// choose runs on rank 0. It marks the last choice as damaged, if there was one, and makes the next.
func (s *Session) choose(ctx context.Context, last *catalog.Row, damages []vote) (choice, error) {
	var cat *catalog.Catalog
	err := wait.Retry(ctx, wait.Briefly, func() (err error) {
		cat, err = catalog.Update(ctx, s.cfg.Store, func(c *catalog.Catalog) error {
			for _, v := range damages {
				c.MarkDamaged(last.ID, v.DamagedSave, v.Damage)
			}
			return c.Check(s.group.Term)
		})
		return err
	})
	if err != nil {
		return choice{}, err
	}
	if draft := s.pendingDraft(cat); draft != nil {
		return choice{Row: draft, IsDraft: true}, nil
	}
	if len(cat.Rows) == 0 && last == nil {
		return choice{}, nil
	}
	var next choice
	if last != nil {
		next.Damaged = cat.Row(last.ID)
		s.drainer.AwaitRefresh(ctx)
	}
	if newest := cat.Newest((*catalog.Row).Good); newest != nil && newest.Rehydrating {
		// Somebody wants this checkpoint. Saves made from an older one would supersede it.
		return next, newest.CheckRestorable()
	} else if newest != nil && newest.Archived() {
		next.Archived = newest
	}
	next.Row, err = cat.RequireLatest()
	return next, err
}

func (s *Session) noteRestored(ctx context.Context, from Restored) {
	log := s.cfg.Logger.With("id", from.Row.ID, "step", from.Row.Step)
	log.Info("restored", "committed", !from.Pending)
	s.warnOfNaN(from.Row)
	const suspicious = 3
	if from.Restarts >= suspicious && !s.cfg.Rules.Finished(from.Row.Step) {
		log.Warn("several jobs have started from this checkpoint and saved nothing; if it is what crashes them, see `cairn rollback`", "jobs", from.Restarts)
	}
	if !from.Pending {
		s.noteAccess(ctx, from.Row)
	}
}

// noteAccess has rank 0 record a restore for retention's sake. The restore can do without that.
func (s *Session) noteAccess(ctx context.Context, row *catalog.Row) {
	if s.cfg.Rank != 0 || time.Since(row.Accessed) < catalog.AccessInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := catalog.Update(ctx, s.cfg.Store, func(cat *catalog.Catalog) error {
		cat.NoteAccess(row.ID, time.Now())
		return nil
	})
	if err != nil {
		s.cfg.Logger.Warn("failed to record the access", "id", row.ID, "error", err)
	}
}
