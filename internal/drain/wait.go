package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
)

// Wait returns nil once it has seen a save commit. The floor passing it is not
// enough: that may mean that it was abandoned.
func (d *Drainer) Wait(ctx context.Context, id format.ID, patience time.Duration) error {
	l := d.Ledger
	var result error
	var next format.ID
	err := l.await(ctx, func() bool {
		e := l.find(id)
		if first := l.next(); first != nil {
			next = first.ID
		}
		switch {
		case id.Generation == l.term.Generation && l.committed[id.Seq] || l.cat.Committed(id):
			result = nil
		case id.Generation != l.term.Generation || id.Seq < 1 || l.last == nil || id.After(l.last.ID):
			result = fmt.Errorf("%w: this job made no save %s", fault.ErrNotFound, id)
		case l.cat.Refusal.ID == id:
			result = l.refused()
		case l.cat.Generation == l.term.Generation && l.cat.Settled(id):
			result = fmt.Errorf("%w: %s was skipped, because a rank lost it, dropped it from a full spool or went for a later one", fault.ErrAbandoned, id)
		case l.fatal != nil:
			result = l.fatal
		case e == nil || e.LocalOnly && e != l.next():
			result = fmt.Errorf("%w: %s is local-only", fault.ErrAbandoned, id)
		case e.state == failed:
			result = fmt.Errorf("%w: %s failed on this rank: %w", fault.ErrAbandoned, id, l.troubles[saving].err)
		default:
			result = l.stalled(patience)
			return result != nil
		}
		return true
	})
	if err == nil && !errors.Is(result, fault.ErrStalled) {
		return result
	}
	return errors.Join(fmt.Errorf("waiting for %s to commit%s: %w", id, d.behind(ctx, next), cmp.Or(err, result)), l.Stats().Trouble)
}

// behind names the ranks whose shards of a save are not stored.
func (d *Drainer) behind(ctx context.Context, id format.ID) string {
	if errors.Is(context.Cause(ctx), context.Canceled) {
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
// became of it. No save may be in progress.
func (d *Drainer) Flush(ctx context.Context, patience time.Duration) error {
	l := d.Ledger
	l.GiveUp()
	l.mu.Lock()
	last := l.lastBound
	l.mu.Unlock()
	if last == nil {
		return nil
	}
	return d.Wait(ctx, last.ID, patience)
}

// Settle is Flush for a restore, which every rank calls and which must see the
// very last save, even a local-only one. A save that was abandoned is no error.
func (d *Drainer) Settle(ctx context.Context, patience time.Duration, until time.Time) error {
	l := d.Ledger
	err := d.Flush(ctx, patience)
	l.mu.Lock()
	last := l.last
	l.mu.Unlock()
	if (err == nil || errors.Is(err, fault.ErrAbandoned)) && last != nil && last.LocalOnly {
		l.Rush(last.ID, until)
		err = d.Wait(ctx, last.ID, patience)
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

// AwaitFence returns the error of a job that is fenced, or why ctx ended.
func (l *Ledger) AwaitFence(ctx context.Context) error {
	if err := l.await(ctx, func() bool { return errors.Is(l.fatal, fault.ErrFenced) }); err != nil {
		return err
	}
	return l.Err()
}
