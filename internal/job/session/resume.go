package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/run/salvage"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// headStart is the longest that a salvage leaves the store's link to Restore. Otherwise each of a
// restore's small requests, which come one after another, would queue behind the upload. There is a
// limit because another rank's restore may be waiting for this rank's upload.
const headStart = 5 * time.Second

// finishSalvage is this rank's part in a salvage that Join has left to the background. It begins
// once Restore has returned, something waits for a commit, or the head start is over.
func (s *Session) finishSalvage(held context.Context, r *join.Resumption) {
	_ = wait.Sleep(held, min(headStart, s.cfg.Timeout/4, s.cfg.DrainTimeout/4)) // An error only ends the wait.
	report, err := s.drainer.Salvage(s.life, r.Salvager, r.First)
	if err != nil { // The ledger has it, and so do the job's figures.
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, why := range report.Left {
		if !slices.Contains(s.salvaged.Left, why) {
			s.cfg.Logger.Warn("some of the last job's work could not be salvaged", "because", why)
		}
	}
	s.salvaged = report
}

// Salvaged returns what is known so far of the last job's saves.
func (s *Session) Salvaged() salvage.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.salvaged
}

// fetchConfig is for reading the draft or a checkpoint, from whichever source is nearest.
func (s *Session) fetchConfig(isDraft bool) fetch.Config {
	cfg := s.cfg.Fetch
	cfg.Rank, cfg.World, cfg.Spool, cfg.Peers = s.cfg.Rank, s.cfg.World, s.cfg.Spool(s.group.Term.Run), s.mesh
	if isDraft {
		cfg.Draft = &fetch.Draft{Dir: s.group.DraftDir(), Stored: s.draft.Stored, AwaitCommit: s.awaitDraft}
	}
	return cfg
}

// awaitDraft returns nil once the draft has committed.
func (s *Session) awaitDraft(ctx context.Context) error {
	s.releaseSalvage()
	ctx, cancel := s.pulse.Limit(ctx, s.cfg.DrainTimeout)
	defer cancel()
	return s.drainer.Wait(ctx, s.draft.Row.ID)
}

// chooseAfterDraft runs on rank 0, once some rank has failed to load the draft. Only the salvage
// can tell whether the save is bad, since it tries every copy. So this waits for the salvage, and
// then chooses by the catalog.
func (s *Session) chooseAfterDraft(ctx context.Context, damage string) (choice, error) {
	err := s.awaitDraft(ctx)
	if err != nil && !errors.Is(err, fault.ErrAbandoned) {
		return choice{}, err
	}
	givenUp := err != nil
	next, err := s.choose(ctx, nil, nil)
	if !givenUp {
		return next, err
	}
	next.Damaged = new(s.draft.Row.WithDamage(damage))
	if err == nil && next.Row == nil { // The state has been written to, so the run is not a fresh one.
		err = next.Damaged.CheckRestorable()
	}
	return next, err
}

// pendingDraft returns the draft's row if that save is the newest there is, or else nil.
func (s *Session) pendingDraft(cat *catalog.Catalog) *catalog.Row {
	if s.draft == nil || !cat.Pending(s.draft.Row.ID) {
		return nil
	}
	return &s.draft.Row
}
