package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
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
	return d.wait(ctx, func() (format.ID, bool) { return l.resolve(given), true }, patience)
}

// resolve returns the id that a save has now.
func (l *Ledger) resolve(given format.ID) format.ID {
	if seq, ok := l.moved[given.Seq]; ok && given.Generation == l.term.Generation {
		return l.id(seq)
	}
	return given
}

// wait returns what became of a save. Which runs under the lock. It names the save,
// and says whether to answer as soon as that one is known to be hopeless.
func (d *Drainer) wait(ctx context.Context, which func() (id format.ID, hasty bool), patience time.Duration) error {
	l := d.Ledger
	var result error
	var id, next format.ID
	err := l.await(ctx, func() (known bool) {
		var hasty bool
		id, hasty = which()
		if first := l.next(); first != nil {
			next = first.ID
		}
		if known, result = l.outcome(id); known {
			return true
		}
		if result = l.hopeless(l.find(id)); result != nil && hasty {
			return true
		}
		result = cmp.Or(l.expired(), l.stalled(patience))
		return result != nil
	})
	var obstacles error
	l.update(func() {
		obstacles = errors.Join(l.fatal, l.obstacles())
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
func (l *Ledger) hopeless(e *entry) error {
	switch {
	case e.state == lost && time.Since(e.since) <= grace && fault.Classify(l.troubles[committing].err) == fault.Passing:
		return nil // the catalog is about to say
	case e.state == lost && e.sent:
		return fmt.Errorf("%s failed on this rank, and has not committed: %w", e.ID, e.why)
	case e.state == lost:
		return fmt.Errorf("%w: %s failed on this rank: %w", fault.ErrAbandoned, e.ID, e.why)
	}
	for _, d := range l.left {
		if e.ID.Seq > d.Held {
			return fmt.Errorf("%w: %w: rank %d has closed without making %s", fault.ErrAbandoned, fault.ErrPeer, d.Rank, e.ID)
		}
		if e.ID.Seq > d.Stored {
			return fmt.Errorf("%w: rank %d has closed before %s could commit; it stays in the spools for the next Join", fault.ErrPeer, d.Rank, e.ID)
		}
	}
	return nil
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
	ctx, cancel := group.LastWord(ctx)
	defer cancel()
	sizes, err := format.ListShards(ctx, d.Group.Store, format.Save{Run: d.Group.Term.Run, ID: id})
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
func (d *Drainer) Flush(ctx context.Context, patience time.Duration) error {
	return d.flush(ctx, patience, true)
}

// flush is Flush. Unless it is hasty, it waits for the catalog to show that a lost
// save is abandoned, for as long as every rank is there.
func (d *Drainer) flush(ctx context.Context, patience time.Duration, hasty bool) error {
	l := d.Ledger
	l.EndPass()
	if d.Group.World > 1 {
		// If the other ranks counted a repeated call, they need this one's shard for it.
		listening, cancel := context.WithTimeout(ctx, grace)
		_ = l.await(listening, func() bool { return !l.inDoubt() || l.fatal != nil }) // if they have not said so by now, they did not
		cancel()
	}
	l.mu.Lock()
	nothing := l.lastBound == nil
	l.mu.Unlock()
	if nothing {
		return nil
	}
	return d.wait(ctx, func() (format.ID, bool) {
		hopeful := func(e *entry) bool { return e.state != lost && l.hopeless(e) == nil }
		return l.lastBound.ID, (hasty || len(l.left) > 0) && !slices.ContainsFunc(l.queue, hopeful)
	}, patience)
}

// Settle is Flush for a restore, which every rank calls and which must see the
// very last save, even a local-only one. A save that was abandoned is no error.
func (d *Drainer) Settle(ctx context.Context, patience time.Duration, until time.Time) error {
	l := d.Ledger
	err := d.flush(ctx, patience, false)
	var local format.ID
	l.update(func() {
		if s := l.current(); s != nil && s.last.LocalOnly && (err == nil || errors.Is(err, fault.ErrAbandoned)) {
			local = s.last.ID
			l.rushed, l.rushedUntil = local, until
		}
	})
	if local != (format.ID{}) {
		err = d.wait(ctx, func() (format.ID, bool) { return local, len(l.left) > 0 }, patience)
	}
	if errors.Is(err, fault.ErrAbandoned) {
		return nil
	}
	return err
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
