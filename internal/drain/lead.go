package drain

import (
	"context"
	"errors"
	"time"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/wait"
)

// lead is rank 0's part: it settles the saves, one after another.
func (d *Drainer) lead(ctx context.Context) {
	l := d.Ledger
	polls, backoff := wait.Crowd(1+d.Group.World/16), retries()
	var was entry
	for {
		var e entry
		var through format.ID
		if l.await(ctx, func() bool {
			next := l.next()
			if next == nil || l.fatal != nil || d.Group.World == 1 && !next.stored && next.state != lost {
				return false
			}
			e, through, d.Committer.Floor = *next, l.lostThrough(next), l.cat.Floor
			return true
		}) != nil {
			return
		}
		if e != was {
			was = e
			polls.Reset()
		}

		settled, err := d.trySettle(ctx, &e, through)
		if ctx.Err() != nil {
			return
		}
		l.update(func() { l.setTrouble(committing, err) })
		delay := backoff.Next()
		if err == nil {
			backoff.Reset()
			delay = polls.Next()
		}
		if !e.stored { // only a loss can settle it yet
			delay = max(delay, 200*time.Millisecond)
		}
		if settled || errors.Is(err, fault.ErrFenced) {
			d.Poke()
			delay = time.Second
		}
		pause, cancel := context.WithTimeout(ctx, delay)
		_ = l.await(pause, func() bool { next := l.next(); return next == nil || *next != e }) // a pause, cut short by news
		cancel()
	}
}

// trySettle commits e if it is whole, and abandons it if it never can be.
func (d *Drainer) trySettle(ctx context.Context, e *entry, lostThrough format.ID) (bool, error) {
	term := d.Group.Term
	change := func(change func(*catalog.Catalog) error) (bool, error) {
		_, err := catalog.Update(ctx, d.Group.Store, func(c *catalog.Catalog) error {
			if err := c.CheckReached(term.Run, d.Committer.Floor); err != nil {
				return err
			}
			return change(c)
		})
		return err == nil, err
	}
	abandon := func(through format.ID) (bool, error) {
		return change(func(c *catalog.Catalog) error { return c.Abandon(term, through) })
	}

	if e.state == lost {
		return abandon(lostThrough)
	}
	if e.stored {
		committer := d.Committer
		if e.LocalOnly {
			// It was rushed, and a later save may have borrowed without expecting it.
			// Retention could now remove that one's base, so it waits for the next commit.
			committer = &commit.Committer{Store: committer.Store, Term: term, Floor: committer.Floor}
		}
		switch err := committer.Commit(ctx, e.ID, d.Group.World); {
		case errors.Is(err, fault.ErrRefused):
			d.Ledger.log.Error("save was refused", "id", e.ID, "step", e.Step, "error", err)
			return change(func(c *catalog.Catalog) error { return c.Refuse(term, e.ID, err) })
		case errors.Is(err, fault.ErrAbandoned):
			d.Ledger.log.Warn("save cannot commit", "id", e.ID, "step", e.Step, "error", err)
			return abandon(e.ID)
		case !errors.Is(err, commit.ErrIncomplete):
			return err == nil, err
		}
	}
	// Only a loss of the very next save counts: raising the floor over a later
	// one would take the saves below it along.
	through, err := d.Group.LostThrough(ctx, e.ID.Seq)
	if err != nil || through < e.ID.Seq {
		return false, err
	}
	return abandon(format.ID{Generation: term.Generation, Seq: through})
}
