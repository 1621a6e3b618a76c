package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/job/pace"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// PartingTime bounds each of the things that a rank still does once its time to close is up.
const PartingTime = time.Second

// Close waits, until ctx ends, for the last save that is not local-only. It returns nil only
// if that save committed. Then it stops the background work, and tells the other ranks that
// this one has gone. Call it once.
func (s *Session) Close(ctx context.Context) error {
	s.releaseSalvage()
	release, err := s.takeTurn(ctx)
	hasTurn := err == nil
	switch {
	case hasTurn:
		defer release()
		err = errors.Join(s.latestWrite().takeError(), s.flushForClose(ctx))
		if err == nil && s.janitor != nil {
			err = s.closeRun(ctx)
		}
		if err == nil {
			s.warnOfCommits()
			s.warnOfUnstoredWork()
		}
	case errors.Is(err, fault.ErrTimeout):
		err = fmt.Errorf("a Save or a Restore has not ended; a device, a stream or the disk may have hung: %w", err)
	case drain.View(s.drainer, (*ledger.Ledger).Uncommitted):
		err = fmt.Errorf("the job was aborted before its last save had committed: %w", err)
	default:
		err = nil
	}

	s.passOnVerdict(ctx)
	death := s.pulse.Err() // The pulse forgets it when it stops.
	stopped := wait.Finished(ctx, PartingTime, s.Halt)
	var parting sync.WaitGroup
	parting.Go(s.leave)
	s.depart(death)
	parting.Wait()
	if hasTurn {
		s.cfg.Buffers.arena.Free()
	}
	if hasTurn && stopped {
		s.drainer.Destination.Release()
	}
	return err
}

func (s *Session) flushForClose(ctx context.Context) error {
	ctx, unwatch := s.pulse.Until(ctx, s.drainer.CheckCanClose)
	defer unwatch()
	return s.drainer.FlushForClose(ctx)
}

// leave keeps this rank from being taken for dead, unless its job is over anyway.
func (s *Session) leave() {
	if s.drainer.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), PartingTime)
	defer cancel()
	wait.Finished(ctx, PartingTime/10, func() { s.pulse.Leave(ctx) }) // The store's disk may be what has hung.
}

// Halt stops the background work, as a crash would, and waits until it has stopped.
func (s *Session) Halt() {
	s.end(fault.ErrClosed)
	s.background.Wait()
	if c := s.latestWrite(); c != nil {
		<-c.done
	}
}

// closeRun is rank 0's last work. It marks the run as closed, unless local-only saves are left
// for a salvage, and tidies the store. The saves are safe by now, so only a fence is an error.
func (s *Session) closeRun(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var err error
	if drain.View(s.drainer, (*ledger.Ledger).Idle) {
		_, err = catalog.Update(ctx, s.cfg.Store, func(c *catalog.Catalog) error { return c.Close(s.group.Term) })
	} else {
		s.drainer.AwaitRefresh(ctx)
		err = s.drainer.Err()
	}
	if errors.Is(err, fault.ErrFenced) {
		return err
	}
	if err != nil {
		s.cfg.Logger.Warn("failed to mark the run as closed", "error", err)
	}
	s.janitor.CatchUp(ctx)
	return nil
}

// depart tells the other ranks how far this one had come, so that they do not wait for a
// shard or a vote that it will never give. Their ledgers and pacers each read their own part.
func (s *Session) depart(death error) {
	// Once nothing more can commit, nobody waits for a shard. Unless the job is fenced, some
	// rank may still be waiting for a vote.
	over, position := s.drainer.Err(), s.pacer.Position()
	if s.cfg.World == 1 || errors.Is(over, fault.ErrFenced) || over != nil && position == (pace.Position{}) {
		return
	}
	limit := 3 * PartingTime
	if s.job.Err() != nil { // Abort is in a hurry.
		limit = PartingTime
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), limit)
	defer cancel()
	d := struct {
		ledger.Departure
		pace.Position
	}{drain.View(s.drainer, (*ledger.Ledger).Departure), position}
	d.Death = fault.ToRemote(death)
	// Ranks that have come equally far use one name, so the board does not grow with the world.
	name := fmt.Sprintf("%s/%d-%d-%t-%d-%d", group.DeparturesDir, d.Stored, d.Held, d.Salvaging, d.Rounds, d.Answers)
	_ = group.Post(ctx, s.group, name, d) // If this fails, a rank that waits for this one times out.
}
