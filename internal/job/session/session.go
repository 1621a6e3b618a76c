// Package session is one rank's part in one generation of a run: all that begins when the
// ranks have joined, and ends when they close or are fenced. A checkpoint.Job hands each of
// its calls to its session. Read save.go, restore.go, rollback.go and close.go for those calls.
package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/job/pace"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/run/salvage"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Config is what a session needs. Nothing in it depends on the generation.
// checkpoint.Config describes the settings.
type Config struct {
	join.Member
	Rules         pace.Rules
	Stops         <-chan pace.Request
	Pack          pack.Options
	Buffers       *Buffers
	SpoolSaves    int
	BlockWhenFull bool
	CommitTimeout time.Duration
	StrictRestore bool
	KeepUnloaded  time.Duration
	CheckBorrowed bool
	Warn          func(message string) // is told of mistakes in how the job is used
	Fetch         fetch.Config         // The session fills in where to read from, beside the store.
	Peers         PeerConfig
}

// Buffers is the memory that saves reuse. It is slow to allocate, so it belongs to the job.
// Only the session's current call may use the arena.
type Buffers struct {
	Blocks *pool.Pool // for writing to the spool
	arena  pack.Arena // for a copy of the state
}

// Session is safe for concurrent use. Its Save, Restore and Close take turns.
type Session struct {
	cfg     Config
	group   group.Group
	drainer *drain.Drainer
	pacer   *pace.Pacer
	pulse   *pulse.Pulse
	janitor *upkeep.Janitor // nil except on rank 0
	draft   *salvage.Draft  // nil unless the job began before its salvage
	peers
	releaseSalvage func() // ends the [headStart]

	// earlier is how the job's saves fared before the rollback that began this session, or nil.
	earlier *ledger.Stats

	job        context.Context // ends if the job is aborted
	life       context.Context // ends then too, or when the session closes
	end        context.CancelCauseFunc
	background sync.WaitGroup
	turn       chan struct{} // held by Save, Restore and Close

	toldOfNaN atomic.Bool

	mu        sync.Mutex
	salvaged  salvage.Report
	maySave   bool
	history   int64 // of the saves: see [format.Labels]
	restores  int64 // how many calls to Restore there have been
	rollbacks int   // the same for Rollback
	lastCall  *call // the last call to Save
	lastWrite *call // the last such call that got its turn
}

// Start begins the background work of a generation that this rank has just joined. The work
// goes on until the session is closed or ctx ends.
func Start(ctx context.Context, cfg Config, joined join.Joined) *Session {
	cat := joined.Catalog
	s := &Session{cfg: cfg, pulse: joined.Pulse, job: ctx, turn: make(chan struct{}, 1), salvaged: joined.Salvage, maySave: len(cat.Rows) == 0 && joined.Resumption == nil}
	var resumed format.ID
	if joined.Resumption != nil {
		s.draft = joined.Resumption.Draft
		resumed = s.draft.Row.ID
	}
	s.life, s.end = context.WithCancelCause(ctx)
	s.group = cfg.Group(cat)
	s.drainer = drain.Start(s.life, &s.background, drain.Config{
		Group: s.group, Catalog: cat, Uploader: cfg.Uploader, Retain: upkeep.Retain(cfg.Policy), CommitTimeout: cfg.CommitTimeout, Logger: cfg.Logger,
		Resumed: resumed, Peers: cfg.Peers.Port != nil,
		Spool: drain.SpoolConfig{
			Spool: cfg.Spool(cat.Run), Buffers: cfg.Buffers.Blocks, Saves: cfg.SpoolSaves, Block: cfg.BlockWhenFull, BlockLimit: cfg.DrainTimeout,
			UseCopy: s.useCopy,
		},
	})
	held, release := context.WithCancel(s.life)
	s.releaseSalvage = release
	if joined.Resumption != nil {
		s.background.Go(func() { s.finishSalvage(held, joined.Resumption) })
	}
	s.startPeers(joined)
	s.pacer = pace.New(cfg.Rules, s.group)
	s.background.Go(s.relayStops)
	s.background.Go(s.limitStop)
	s.background.Go(s.limitPulse)
	s.background.Go(func() {
		lastStep, deadline, stopping := s.pacer.Run(s.life)
		if stopping {
			s.drainer.Evacuate(s.life, lastStep, deadline)
		}
	})
	if cfg.Rank == 0 {
		s.janitor = upkeep.NewJanitor(cfg.Store, s.drainer, cfg.Logger)
		s.background.Go(func() { s.janitor.Run(s.life) })
	}
	return s
}

// relayStops tells the pacer of this process's requests to stop.
func (s *Session) relayStops() {
	for {
		select {
		case request := <-s.cfg.Stops:
			s.pacer.Stop(request)
		case <-s.life.Done():
			return
		}
	}
}

// limitStop tells the ledger how much time is left, once any rank is asked to stop.
func (s *Session) limitStop() {
	if deadline, err := s.pacer.AwaitStop(s.life); err == nil {
		s.releaseSalvage()
		left := max(time.Until(deadline), pace.LeastTime(s.cfg.World))
		s.drainer.Update(func(l *ledger.Ledger) { l.Stop(left) })
	}
}

// limitPulse stops the pulse with the session, or once nothing more can commit. A job that has
// been replaced would otherwise keep writing among messages that are being deleted.
func (s *Session) limitPulse() {
	ctx, done := s.drainer.While(s.life, (*ledger.Ledger).Err)
	defer done()
	<-ctx.Done()
	s.pulse.Stop()
}

// bind returns a context for one call, which also ends when the session does.
func (s *Session) bind(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unbind := context.AfterFunc(s.life, func() { cancel(fault.ErrClosed) })
	return ctx, func() {
		unbind()
		cancel(nil)
	}
}

// takeTurn waits for any other Save, Restore or Close to end, and for a save that is being
// written in the background. If there is nothing to wait for, it succeeds even if ctx has ended.
func (s *Session) takeTurn(ctx context.Context) (release func(), err error) {
	if s.life.Err() != nil {
		return nil, fault.ErrClosed
	}
	select {
	case s.turn <- struct{}{}:
	default:
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	release = func() { <-s.turn }
	err = s.latestWrite().wait(ctx)
	if err == nil && s.life.Err() != nil {
		err = fault.ErrClosed
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Wait returns nil once a save has committed, and otherwise says why it has not.
func (s *Session) Wait(ctx context.Context, id format.ID) error {
	if s.precedesRollback(id) {
		return s.checkSurvived(id)
	}
	s.releaseSalvage()
	ctx, done := s.bind(ctx)
	defer done()
	ctx, unwatch := s.pulse.Until(ctx, s.drainer.CheckCanCommit)
	defer unwatch()
	return s.drainer.Wait(ctx, id)
}

// Due says whether to save and whether to stop after a step.
func (s *Session) Due(ctx context.Context, step int64) (pace.Answer, error) {
	if s.life.Err() != nil {
		return pace.Answer{}, fault.ErrClosed
	}
	if err := s.drainer.Err(); errors.Is(err, fault.ErrFenced) {
		return pace.Answer{}, err
	}
	answer, ok := s.pacer.TryDue(step) // Nearly always it can, and that starts no goroutine.
	if ok {
		return answer, nil
	}
	ctx, done := s.bind(ctx)
	defer done()
	ctx, unwatch := s.drainer.While(ctx, (*ledger.Ledger).CheckRanksMayAnswer)
	defer unwatch()
	ctx, cancel := wait.Limit(ctx, s.cfg.Timeout)
	defer cancel()
	ctx, cancel = s.pulse.WhileAlive(ctx)
	defer cancel()
	return s.pacer.Due(ctx, step)
}

// WhyStopped returns the reason for the last answer of Due, or "" if that was not to stop.
func (s *Session) WhyStopped() pace.Reason { return s.pacer.WhyStopped() }

// Stats returns how the job's saves have fared.
func (s *Session) Stats() ledger.Stats {
	stats := drain.View(s.drainer, (*ledger.Ledger).Stats)
	stats.Err = errors.Join(stats.Err, s.pulse.Err())
	if s.earlier != nil {
		stats = stats.After(*s.earlier)
	}
	return stats
}
