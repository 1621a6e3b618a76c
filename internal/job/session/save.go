package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/shard"
)

// Request is what the caller gives to Save.
type Request struct {
	Step      int64
	State     shard.State
	Labels    format.Labels
	LocalOnly bool
	// Background has Save return before the shard is written. The write then uses the
	// caller's buffers until it ends, unless Copy has Save copy them first.
	Background, Copy bool
	// Invalid says what is wrong with the caller's options. Such a call fails, but it still
	// takes an id, because the same call may be valid on the other ranks.
	Invalid error
}

var errPanicked = errors.New("a function in the state panicked")

// Save writes this rank's shard of a save, or starts to. From there the drainer takes the
// save to a commit. The id is zero only if the call was not recorded.
func (s *Session) Save(ctx context.Context, req Request) (format.ID, error) {
	start := time.Now()
	ctx, done := s.bind(ctx)
	defer done()
	resumeCopies := s.pauseCopies()
	defer resumeCopies()
	release, turnErr := s.takeTurn(ctx)
	if turnErr == nil {
		defer release()
	} else if s.life.Err() != nil {
		return format.ID{}, fault.ErrClosed
	}
	if err := s.checkMaySave(); err != nil {
		return format.ID{}, err
	}

	s.drainer.Rouse()
	c := s.newCall(req)
	var err error
	if turnErr == nil {
		err = s.save(ctx, c, req)
	} else { // The other ranks count this call, so this one must too.
		s.begin(ctx, c)
		s.finish(c, fmt.Errorf("waiting for the last save to be written: %w", turnErr))
		err = c.takeError()
	}
	if err != nil {
		c.mayBeRepeated.Store(true)
	}
	s.pacer.Saved(time.Since(start))
	s.warnOfCommits()
	return c.ticket.ID, err
}

func (s *Session) checkMaySave() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.maySave {
		return fmt.Errorf("%w: call Restore first, or StartOver to train from scratch", fault.ErrNotRestored)
	}
	return s.drainer.Err()
}

// save makes a call that has the turn. Beside the call's own error, it returns what has gone
// wrong in the background since the last call.
func (s *Session) save(ctx context.Context, c *call, req Request) error {
	s.mu.Lock()
	background := s.lastWrite.takeError()
	s.lastWrite = c
	req.Labels.History = s.history
	s.mu.Unlock()
	awaitFence := s.lookForFence(ctx, req)
	if err := s.perform(ctx, c, req); err != nil {
		return errors.Join(err, background)
	}
	awaitFence()
	var drainErr error
	s.drainer.Update(func(l *ledger.Ledger) { drainErr = l.TakeError() })
	return errors.Join(s.drainer.Err(), background, drainErr)
}

// lookForFence has the catalog read during a synchronous write, so that a job which has been
// replaced hears of it from that very Save. The function that it returns waits for the read,
// but not beyond 50 ms after the write began.
func (s *Session) lookForFence(ctx context.Context, req Request) (await func()) {
	if req.Background || s.cfg.World > wait.SmallWorld {
		return func() {}
	}
	deadline, read := time.Now().Add(50*time.Millisecond), s.drainer.Refresh()
	return func() { _ = wait.For(ctx, read, time.Until(deadline)) } // A later call finds the fence too.
}

// perform takes a call through its four steps: pack, begin, write and finish. If one of
// the caller's functions panics, the call is counted as failed and the panic goes on.
func (s *Session) perform(ctx context.Context, c *call, req Request) error {
	panicking := true
	defer func() {
		if panicking {
			c.state = nil
			if c.ticket.ID == (format.ID{}) {
				s.begin(ctx, c)
			}
			s.finish(c, errPanicked)
			c.told.Store(true)
		}
	}()
	err := s.pack(ctx, c, req)
	s.begin(ctx, c)
	switch {
	case err != nil:
		s.keepDigest(ctx, c)
	case req.Background:
		panicking = false
		go func() { s.finish(c, fault.Guard(func() error { return s.write(s.life, c) })) }()
		return nil
	default:
		err = s.write(ctx, c)
	}
	panicking = false
	s.finish(c, err)
	return c.takeError()
}

// pack checks the state and cuts it into chunks. It does all that must be done before
// Save returns, even for a write in the background.
func (s *Session) pack(ctx context.Context, c *call, req Request) (err error) {
	c.labels = req.Labels
	if req.Invalid != nil {
		return req.Invalid
	}
	c.state, err = pack.New(req.State, s.cfg.Pack)
	switch {
	case err != nil:
	case req.Copy:
		err = c.state.Capture(ctx, &s.cfg.Buffers.arena)
	case req.Background && s.cfg.CheckBorrowed:
		err = c.state.Freeze(ctx, s.cfg.Buffers.Blocks)
	}
	return err
}

// begin has the ledger record a call and give its save an id. Around a repeated call, it waits
// a moment for the ranks to compare their counts, so that their ids stay equal.
func (s *Session) begin(ctx context.Context, c *call) {
	s.mu.Lock()
	previous := s.lastCall
	s.lastCall = c
	s.mu.Unlock()
	repeat := s.relate(ctx, c, previous)
	if previous != nil && previous.header.Step != c.header.Step && drain.View(s.drainer, (*ledger.Ledger).HasUncountedCall) {
		s.compareCounts(ctx)
	}
	// A milestone that nobody has scheduled must not end the job by filling its spool.
	yields := s.pacer.Added(c.header.Step) && c.labels.Pin == "" && !s.cfg.BlockWhenFull
	s.drainer.Update(func(l *ledger.Ledger) {
		c.ticket = l.Begin(ledger.Call{Step: c.header.Step, LocalOnly: c.localOnly, MustCommit: c.header.MustCommit, Yields: yields, Pin: c.labels.Pin, Repeat: repeat})
	})
	c.header.ID = c.ticket.ID
	if c.ticket.Follows && repeat == ledger.NoRepeat {
		s.compareCounts(ctx)
	}
}

func (s *Session) compareCounts(ctx context.Context) {
	if s.cfg.World > 1 {
		_ = wait.For(ctx, s.drainer.Refresh(), 500*time.Millisecond) // Without an answer, the ids are mended later.
	}
}

// write puts the shard in the spool, or in the store if there is no spool.
func (s *Session) write(ctx context.Context, c *call) (err error) {
	if !c.ticket.Written {
		err = s.drainer.Destination.Write(ctx, c)
	}
	s.keepDigest(ctx, c)
	return err
}

// finish tells the ledger how a call ended. The caller's buffers are then free. The change
// wakes two loops in package drain: uploadLoop stores the shard, and on rank 0 leader.run
// commits the save.
func (s *Session) finish(c *call, err error) {
	var size int64
	if c.feed != nil {
		size = c.feed.Info.Size
	}
	var waitsForOthers bool
	s.drainer.Update(func(l *ledger.Ledger) { waitsForOthers = l.Finish(c.ticket, size, err) })
	if err == nil {
		s.drainer.Expect(size)
		s.cfg.Logger.Debug("save written", "id", c.header.ID, "step", c.header.Step, "bytes", size)
	} else {
		c.err = fmt.Errorf("save %s: %w", c.header.ID, err)
		c.mayBeRepeated.Store(true)
	}
	c.state, c.feed = nil, nil
	close(c.done)
	if waitsForOthers {
		s.drainer.Poke()
	}
}

// WaitLocal waits until the last save has been written, and returns its error unless a call
// has done so already. It reports whether there was such a save, and it has ended.
func (s *Session) WaitLocal(ctx context.Context) (ended bool, err error) {
	c := s.latestWrite()
	if err := c.wait(ctx); err != nil {
		c.mayBeRepeated.Store(true)
		return false, err
	}
	return c != nil, c.takeError()
}

// latestWrite returns the last call to Save that got its turn, or nil.
func (s *Session) latestWrite() *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastWrite
}
