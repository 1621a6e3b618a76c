package drain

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
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Wait returns nil once it has seen a save commit. The floor passing it is not
// enough: that may mean that it was abandoned.
//
// A rank that waits cannot repeat a save that has failed, so this gives one up. It
// also has the other ranks give up theirs, after a grace.
func (d *Drainer) Wait(ctx context.Context, given format.ID, patience time.Duration) error {
	l := d.Ledger
	l.update(func() {
		l.waiters++
		if l.last != nil && !l.last.ID.After(l.resolve(given)) {
			l.giveUp()
		}
	})
	defer l.update(func() { l.waiters-- })
	return d.wait(ctx, patience, func() (format.ID, error) {
		id := l.resolve(given)
		return id, cmp.Or(l.hopeless(id), d.unshared(id))
	})
}

// resolve returns the id that a save has now.
func (l *Ledger) resolve(given format.ID) format.ID {
	if seq, ok := l.moved[given.Seq]; ok && given.Generation == l.term.Generation {
		return l.id(seq)
	}
	return given
}

// wait returns what became of a save. Look runs under the lock. It names the save,
// and gives a reason, if it has one, to wait for it no longer.
func (d *Drainer) wait(ctx context.Context, patience time.Duration, look func() (format.ID, error)) error {
	l := d.Ledger
	var result error
	var id, next format.ID
	err := l.await(ctx, func() (known bool) {
		var reason error
		id, reason = look()
		if first := l.next(); first != nil {
			next = first.ID
		}
		if known, result = l.outcome(id); known {
			return true
		}
		result = cmp.Or(reason, l.expired(), l.stalled(patience))
		return result != nil
	})
	var obstacles error
	l.update(func() {
		obstacles = errors.Join(l.fatal, l.obstacles())
		l.toldOfStall = l.toldOfStall || errors.Is(result, fault.ErrStalled)
		if l.cat.Refusal.ID == id && errors.Is(result, fault.ErrRefused) {
			l.refusal = l.cat.Refusal // the next Save need not tell of it again
		}
	})
	if err == nil && !errors.Is(result, fault.ErrStalled) && !errors.Is(result, fault.ErrTimeout) || errors.Is(result, fault.ErrAbandoned) {
		return result
	}
	return errors.Join(fmt.Errorf("waiting for %s to commit%s: %w", id, d.behind(ctx, next), cmp.Or(err, result)), obstacles)
}

// outcome returns what has become of a save, unless it is still in the queue.
func (l *Ledger) outcome(id format.ID) (known bool, err error) {
	// An earlier try may have landed and committed, with another state than the last.
	if e := l.last; e != nil && e.ID == id && e.varied && e.state != held && l.committed[id.Seq] {
		if e.state == writing {
			return false, nil
		}
		return true, fmt.Errorf("%w: %s has committed, but perhaps with the state of an earlier try; the last one failed: %s",
			fault.ErrRefused, id, fault.ShortText(e.why))
	}
	switch e := l.find(id); {
	case id.Generation == l.term.Generation && l.committed[id.Seq] || l.cat.Committed(id):
		return true, nil
	case id.Generation != l.term.Generation || id.Seq < 1 || id.Seq > l.lastSeq():
		return true, fmt.Errorf("%w: this job made no save %s", fault.ErrNotFound, id)
	case l.cat.Refusal.ID == id:
		return true, refusalError(l.cat.Refusal)
	case l.cat.Generation == l.term.Generation && !l.cat.Pending(id):
		why := cmp.Or(l.reasons[id.Seq], errors.New("it is local-only, or a later save went ahead of it"))
		return true, fmt.Errorf("%w: %s was skipped: %w", fault.ErrAbandoned, id, why)
	case l.fatal != nil:
		return true, l.fatal
	case !slices.Contains(l.queue, e) && (e == nil || e.LocalOnly):
		return true, fmt.Errorf("%w: %s is local-only", fault.ErrAbandoned, id)
	}
	return false, nil
}

// hopeless says why an open save cannot commit, if this rank knows that before the
// catalog shows it. The error is [fault.ErrAbandoned] only if no salvage will
// commit it either.
func (l *Ledger) hopeless(id format.ID) error {
	e := l.find(id)
	switch {
	case e == nil:
		return nil
	case e.state == lost && time.Since(e.since) <= grace && fault.Classify(l.troubles[committing].err) == fault.Passing:
		return nil // the catalog is about to say
	case e.state == lost && e.sent:
		return fmt.Errorf("%s failed on this rank, and has not committed: %w", e.ID, e.why)
	case e.state == lost:
		return fmt.Errorf("%w: %s failed on this rank: %w", fault.ErrAbandoned, e.ID, e.why)
	}
	return l.deserted(id)
}

// deserted fails if a rank that a save needs has closed.
func (l *Ledger) deserted(id format.ID) error {
	for _, d := range l.left {
		if id.Seq > d.Held {
			return fmt.Errorf("%w: %w: rank %d has closed without making %s", fault.ErrAbandoned, fault.ErrPeer, d.Rank, id)
		}
		if id.Seq > d.Stored {
			return fmt.Errorf("%w: rank %d has closed before %s could commit; it stays in the spools for the next Join", fault.ErrPeer, d.Rank, id)
		}
	}
	return nil
}

var errUnshared = fmt.Errorf("%w: this rank repeated a call after that save had been given up or made, and the other ranks have not", fault.ErrRefused)

// unshared fails for a save that this rank seems to have made alone. The others
// will offer their shards for it once they move on, but not while it waits for them.
func (d *Drainer) unshared(id format.ID) error {
	l := d.Ledger
	e := l.find(id)
	if d.Group.World == 1 || e == nil || !e.stored || !e.series.overcounted || time.Since(e.since) <= grace+idleInterval(d.Group.World) {
		return nil
	}
	if e.series.First+l.shared[e.series.seriesKey] > id.Seq {
		return nil
	}
	return fmt.Errorf("save %s: %w", id, errUnshared)
}

// expired fails once a stop is overdue, and this rank has nothing left to upload.
func (l *Ledger) expired() error {
	if l.toUpload() != nil {
		return nil
	}
	return l.overdue
}

// behind names the ranks whose shards of a save are not stored.
func (d *Drainer) behind(ctx context.Context, id format.ID) string {
	if cause := context.Cause(ctx); errors.Is(cause, context.Canceled) || errors.Is(cause, fault.ErrClosed) {
		return ""
	}
	ctx, cancel := wait.Detach(ctx)
	defer cancel()
	sizes, err := object.ListShards(ctx, d.Group.Store, format.Location{Run: d.Group.Term.Run, ID: id})
	if err != nil {
		return ", with the store out of reach"
	}
	if missing := format.Missing(d.Group.World, func(rank int) bool { return sizes[rank] > 0 }); missing != nil {
		return fmt.Sprintf(", with no shard of %s from %s", id, missing.Named())
	}
	return ", which is up to rank 0"
}

// Flush waits for the last save that is bound for the store, and returns what
// became of it. If that one is hopeless, it still waits for the earlier ones. No
// save may be in progress, and the next is no repeat.
//
// It outlasts a blocked store, since this may be the save's last chance, unless the
// caller has had [fault.ErrStalled] and is closing because of that.
func (d *Drainer) Flush(ctx context.Context) error {
	l := d.Ledger
	return d.flush(ctx, -1, func(id format.ID) error {
		if err := l.stalled(wait.Forever); err != nil && l.toldOfStall {
			return err
		}
		if slices.ContainsFunc(l.queue, func(e *entry) bool { return e.state != lost && l.hopeless(e.ID) == nil }) {
			return nil
		}
		return l.hopeless(id)
	})
}

// flush ends the series, and waits for the last save that is bound for the store
// unless giveUp has a reason not to.
func (d *Drainer) flush(ctx context.Context, patience time.Duration, giveUp func(format.ID) error) error {
	l := d.Ledger
	var nothing bool
	l.update(func() {
		l.endSeries()
		nothing = l.lastBound == nil
	})
	if d.Group.World > 1 {
		// If the other ranks counted a repeated call, they need this one's shard for it.
		listening, cancel := context.WithTimeout(ctx, max(grace, 2*idleInterval(d.Group.World)))
		_ = l.await(listening, func() bool { return !l.hasUncountedCall() || l.fatal != nil }) // if they have not said so by then, they did not
		cancel()
	}
	if nothing {
		return nil
	}
	return d.wait(ctx, patience, func() (format.ID, error) { return l.lastBound.ID, giveUp(l.lastBound.ID) })
}

// Idle reports whether every save of this rank is settled.
func (l *Ledger) Idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open) == 0
}

// Uncommitted reports whether the last save that is bound for the store has not
// been seen to commit.
func (l *Ledger) Uncommitted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastBound != nil && !l.committed[l.lastBound.ID.Seq]
}

// AwaitEnd returns once there is no point in waiting for other ranks, because the
// job is fenced or its time is up. The error says why, or why ctx ended.
func (l *Ledger) AwaitEnd(ctx context.Context) error {
	var why error
	err := l.await(ctx, func() bool {
		if why = l.overdue; errors.Is(l.fatal, fault.ErrFenced) {
			why = l.fatal
		}
		return why != nil
	})
	return cmp.Or(err, why)
}
