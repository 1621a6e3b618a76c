package drain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// leader is rank 0's part: it settles the saves, one after another.
type leader struct {
	*Drainer
	losses        group.Board[loss]
	confirmations group.Board[bool]
	floor         format.ID
	unmatched     format.ID // the last save that needed confirming
	denials       int       // how many saves in a row have not been confirmed
}

// work is what the leader has to do next, as the ledger stood at one moment.
type work struct {
	next *entry // for comparing only; it is the ledger's
	save entry
	loss loss // rank 0's own, if save is lost
	cat  *catalog.Catalog
}

func (l *Ledger) nextWork(world int) (work, bool) {
	w := work{next: l.next(), cat: l.cat}
	if w.next == nil || l.fatal != nil {
		return w, false
	}
	w.save = *w.next
	w.loss, _ = l.nextLoss(0)
	return w, world > 1 || w.save.stored || w.save.state == lost
}

func (w work) same(other work) bool {
	return w.next == other.next && w.save.ID == other.save.ID && w.save.state == other.save.state && w.save.stored == other.save.stored
}

func (d *Drainer) lead(ctx context.Context) {
	l, world := d.Ledger, d.Group.World
	lead := leader{Drainer: d}
	lead.losses.Group, lead.confirmations.Group = d.Group, d.Group
	polls, backoff := wait.PollBackoff(1+world/16), retries()
	var was work
	for {
		var w work
		if l.await(ctx, func() (ready bool) { w, ready = l.nextWork(world); return ready }) != nil {
			return
		}
		if !w.same(was) {
			was = w
			polls.Reset()
		}

		lead.floor = w.cat.Floor
		settled, err := lead.trySettle(ctx, w)
		if ctx.Err() != nil {
			return
		}
		l.update(func() { l.setTrouble(committing, err) })
		delay := backoff.Next()
		if err == nil {
			backoff.Reset()
			delay = polls.Next()
		}
		if !w.save.stored { // only a loss can settle it yet
			delay = max(delay, 200*time.Millisecond)
		}
		if settled || errors.Is(err, fault.ErrFenced) {
			d.Poke()
			delay = time.Second
		}
		pause, cancel := context.WithTimeout(ctx, delay)
		_ = l.await(pause, func() bool { now, _ := l.nextWork(world); return !now.same(w) }) // a pause, cut short by news
		cancel()
	}
}

// trySettle commits the next save if it is whole, and abandons it if it never can be.
func (d *leader) trySettle(ctx context.Context, w work) (bool, error) {
	switch {
	case w.save.state == lost:
		return d.skip(ctx, w.loss)
	case w.save.stored:
		if settled, err := d.tryCommit(ctx, w); settled || err != nil {
			return settled, err
		}
	}
	d.losses.SetDir(lossDir(w.cat))
	if err := d.losses.Refresh(ctx); err != nil {
		return false, err
	}
	// Only a loss of the very next save counts. A later one waits for its turn.
	var longest loss
	for _, o := range d.losses.Notes {
		if o.covers(&w.save) && o.Through > longest.Through {
			longest = o
		}
	}
	if longest.Through == 0 {
		return false, nil
	}
	return d.skip(ctx, longest)
}

// tryCommit settles a save that rank 0 has stored, unless it must wait for others.
func (d *leader) tryCommit(ctx context.Context, w work) (bool, error) {
	e := &w.save
	req := commit.Request{ID: e.ID, World: d.Group.World, Floor: d.floor, Also: d.Retain}
	if e.ID == d.unmatched {
		switch confirmed, err := d.confirm(ctx, e.ID); {
		case errors.Is(err, commit.ErrUnmatched):
			return d.skipUnmatched(ctx, e, err)
		case !confirmed:
			return false, err
		}
		req.Confirmed = true
	}
	if e.LocalOnly {
		// It was rushed, and a later save may have borrowed without expecting it.
		// Retention could now remove that one's base, so it waits for the next commit.
		req.Also = nil
	}
	err := d.Committer.Commit(ctx, req)
	if errors.Is(err, commit.ErrMisnumbered) {
		d.readNotes(ctx)
	}
	switch {
	case err == nil:
		d.denials = 0
		return true, nil
	case fault.Classify(err) != fault.BadSave:
		return false, err
	case errors.Is(err, fault.ErrIncomplete):
		return false, nil
	case errors.Is(err, commit.ErrUnmatched):
		d.unmatched = e.ID
		d.Ledger.update(func() { d.Ledger.ask(e.ID.Seq) })
		d.Poke()
		return false, nil
	case errors.Is(err, commit.ErrMisnumbered) && d.Ledger.knowsOfRepeat(), !errors.Is(err, fault.ErrRefused):
		d.Ledger.log.Warn("save cannot commit", "id", e.ID, "step", e.series.Step, "error", err)
		return d.skip(ctx, lossOf(e, err))
	}
	d.Ledger.log.Error("save was refused", "id", e.ID, "step", e.series.Step, "error", err)
	return d.change(ctx, (*catalog.Catalog).Refuse, d.Ledger.skipFor(lossOf(e, err)))
}

// readNotes has this rank hear how the others have counted their saves.
func (d *leader) readNotes(ctx context.Context) {
	l := d.Ledger
	l.update(func() { l.misnumbered = true })
	d.Refresh()(ctx)
	l.update(func() { l.misnumbered = false })
}

// skipUnmatched abandons a save that a rank would not confirm. If the job keeps
// saving that step, none of those saves can be matched, and the caller is told.
func (d *leader) skipUnmatched(ctx context.Context, e *entry, why error) (bool, error) {
	const tolerated = 2
	if d.denials < tolerated {
		settled, err := d.skip(ctx, lossOf(e, why))
		if settled {
			d.denials++
		}
		return settled, err
	}
	why = fmt.Errorf("%w; give the next save another step than %d, and it will commit", why, e.series.Step)
	return d.change(ctx, (*catalog.Catalog).Refuse, d.Ledger.skipFor(lossOf(e, why)))
}

// confirm reports whether every rank has said that its shard of a save is of its
// last call for that step. It gives [commit.ErrUnmatched] if one will not.
func (d *leader) confirm(ctx context.Context, id format.ID) (bool, error) {
	d.confirmations.SetDir(confirmationsDir(id.Seq))
	if err := d.confirmations.Refresh(ctx); err != nil {
		return false, err
	}
	for rank, isLast := range d.confirmations.Notes {
		if !isLast {
			return false, fmt.Errorf("%w: rank %s has saved the step again, or had not gone on to another when a Wait needed to know", commit.ErrUnmatched, rank)
		}
	}
	return len(d.confirmations.Notes) == d.Group.World, nil
}

func (d *leader) skip(ctx context.Context, o loss) (bool, error) {
	return d.change(ctx, (*catalog.Catalog).SkipSaves, d.Ledger.skipFor(o))
}

func (d *leader) change(ctx context.Context, apply func(*catalog.Catalog, catalog.Term, catalog.Skip) error, skip catalog.Skip) (bool, error) {
	term := d.Group.Term
	_, err := catalog.Update(ctx, d.Group.Store, func(c *catalog.Catalog) error {
		if err := c.CheckReached(term.Run, d.floor); err != nil {
			return err
		}
		return apply(c, term, skip)
	})
	return err == nil, err
}
