package drain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
	"github.com/cairnckpt/cairn/internal/wait"
)

// leader is rank 0's part: it settles the saves, one after another.
type leader struct {
	*Drainer
	losses        group.Board[loss]
	confirmations group.Board[bool]
	unmatched     format.ID // the last save that needed confirming
}

// job is the leader's next piece of work, as the ledger stood at one moment.
type job struct {
	next    *entry // for comparing only; it is the ledger's
	save    entry
	loss    loss // rank 0's own, if save is lost
	cat     *catalog.Catalog
	mending catalog.Skip // that the catalog has lost, if any
}

func (l *Ledger) nextJob(world int) (job, bool) {
	j := job{next: l.next(), cat: l.cat}
	// The first release drops the fields that it does not know, even to pin.
	if l.skip.Through != l.cat.Skip.Through && !l.cat.Settled(l.skip.Through) {
		j.mending = l.skip
		return j, l.fatal == nil
	}
	if j.next == nil || l.fatal != nil {
		return j, false
	}
	j.save = *j.next
	j.loss, _ = l.nextLoss(0)
	return j, world > 1 || j.save.stored || j.save.state == lost
}

func (j job) same(other job) bool {
	return j.next == other.next && j.save.ID == other.save.ID && j.save.state == other.save.state && j.save.stored == other.save.stored
}

func (d *Drainer) lead(ctx context.Context) {
	l, world := d.Ledger, d.Group.World
	lead := leader{Drainer: d}
	lead.losses.Group, lead.confirmations.Group = d.Group, d.Group
	polls, backoff := wait.Crowd(1+world/16), retries()
	var was job
	for {
		var j job
		if l.await(ctx, func() (ready bool) { j, ready = l.nextJob(world); return ready }) != nil {
			return
		}
		if !j.same(was) {
			was = j
			polls.Reset()
		}

		d.Committer.Floor = j.cat.Floor
		settled, err := lead.trySettle(ctx, j)
		if ctx.Err() != nil {
			return
		}
		l.update(func() { l.setTrouble(committing, err) })
		delay := backoff.Next()
		if err == nil {
			backoff.Reset()
			delay = polls.Next()
		}
		if !j.save.stored { // only a loss can settle it yet
			delay = max(delay, 200*time.Millisecond)
		}
		if settled || errors.Is(err, fault.ErrFenced) {
			d.Poke()
			delay = time.Second
		}
		pause, cancel := context.WithTimeout(ctx, delay)
		_ = l.await(pause, func() bool { now, _ := l.nextJob(world); return !now.same(j) }) // a pause, cut short by news
		cancel()
	}
}

// trySettle commits the next save if it is whole, and abandons it if it never can be.
func (d *leader) trySettle(ctx context.Context, j job) (bool, error) {
	switch {
	case j.mending.Why != nil:
		return d.change(ctx, (*catalog.Catalog).SkipSaves, j.mending)
	case j.save.state == lost:
		return d.skip(ctx, j.loss)
	case j.save.stored:
		if settled, err := d.tryCommit(ctx, j); settled || err != nil {
			return settled, err
		}
	}
	d.losses.Turn(lossDir(j.cat))
	if err := d.losses.Refresh(ctx); err != nil {
		return false, err
	}
	// Only a loss of the very next save counts. A later one waits for its turn.
	var longest loss
	for _, o := range d.losses.Notes {
		if o.covers(&j.save) && o.Through > longest.Through {
			longest = o
		}
	}
	if longest.Through == 0 {
		return false, nil
	}
	return d.skip(ctx, longest)
}

// tryCommit settles a save that rank 0 has stored, unless it must wait for others.
func (d *leader) tryCommit(ctx context.Context, j job) (bool, error) {
	e, committer := &j.save, d.Committer
	if e.ID == d.unmatched {
		switch confirmed, err := d.confirm(ctx, e.ID); {
		case errors.Is(err, commit.ErrUnmatched):
			return d.skip(ctx, lossOf(e, err))
		case !confirmed:
			return false, err
		}
		committer.Confirmed = e.ID
	}
	if e.LocalOnly {
		// It was rushed, and a later save may have borrowed without expecting it.
		// Retention could now remove that one's base, so it waits for the next commit.
		committer = new(*committer)
		committer.Also = nil
	}
	err := committer.Commit(ctx, e.ID, d.Group.World)
	switch {
	case err == nil:
		return true, nil
	case fault.Classify(err) != fault.BadSave:
		return false, err
	case errors.Is(err, fault.ErrIncomplete):
		return false, nil
	case errors.Is(err, commit.ErrUnmatched):
		d.unmatched = e.ID
		d.Ledger.update(func() { d.Ledger.asked.raise(e.ID.Seq) })
		d.Poke()
		return false, nil
	case errors.Is(err, commit.ErrMisnumbered) && d.afterRepeat(ctx), !errors.Is(err, fault.ErrRefused):
		d.Ledger.log.Warn("save cannot commit", "id", e.ID, "step", e.series.Step, "error", err)
		return d.skip(ctx, lossOf(e, err))
	}
	d.Ledger.log.Error("save was refused", "id", e.ID, "step", e.series.Step, "error", err)
	return d.change(ctx, (*catalog.Catalog).Refuse, d.Ledger.skipFor(lossOf(e, err)))
}

// afterRepeat reports whether the ranks' ids have parted because some rank repeated
// a call. That mends itself, and is no mistake of the caller's.
func (d *leader) afterRepeat(ctx context.Context) bool {
	l := d.Ledger
	l.update(func() { l.misnumbered = true })
	d.Refresh()(ctx)
	l.update(func() { l.misnumbered = false })
	return l.explained()
}

// confirm reports whether every rank has said that its shard of a save is of its
// last call for that step. It gives [commit.ErrUnmatched] if one has denied it, or
// if a call to Wait keeps a rank from moving on and finding out.
func (d *leader) confirm(ctx context.Context, id format.ID) (bool, error) {
	d.confirmations.Turn(confirmationsDir(id.Seq))
	if err := d.confirmations.Refresh(ctx); err != nil {
		return false, err
	}
	for rank, isLast := range d.confirmations.Notes {
		if !isLast {
			return false, fmt.Errorf("%w: rank %s has saved the step again since", commit.ErrUnmatched, rank)
		}
	}
	if len(d.confirmations.Notes) == d.Group.World {
		return true, nil
	}
	l := d.Ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.awaited.overdue(id.Seq) && l.asked.overdue(id.Seq) {
		return false, fmt.Errorf("%w until every rank has gone on to another step, and one is waiting for it", commit.ErrUnmatched)
	}
	return false, nil
}

func (d *leader) skip(ctx context.Context, o loss) (bool, error) {
	return d.change(ctx, (*catalog.Catalog).SkipSaves, d.Ledger.skipFor(o))
}

func (d *leader) change(ctx context.Context, apply func(*catalog.Catalog, catalog.Term, catalog.Skip) error, skip catalog.Skip) (bool, error) {
	term := d.Group.Term
	_, err := catalog.Update(ctx, d.Group.Store, func(c *catalog.Catalog) error {
		if err := c.CheckReached(term.Run, d.Committer.Floor); err != nil {
			return err
		}
		return apply(c, term, skip)
	})
	return err == nil, err
}
