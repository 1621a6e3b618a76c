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
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Wait returns nil once a save has committed, and otherwise says why it has not.
func (d *Drainer) Wait(ctx context.Context, id format.ID) error {
	d.Update(func(l *ledger.Ledger) { l.BeginWait(id) })
	defer d.Update((*ledger.Ledger).EndWait)
	return d.awaitOutcome(ctx, func(l *ledger.Ledger) (ledger.Outcome, bool) { return l.ForWait(id) })
}

// WaitProtected returns nil once a save, or a later one, would survive the loss of a node.
func (d *Drainer) WaitProtected(ctx context.Context, id format.ID) error {
	if limit := d.cfg.CommitTimeout; limit > 0 { // Some rank may be alive and never make the save.
		var cancel context.CancelFunc
		ctx, cancel = wait.Limit(ctx, limit)
		defer cancel()
	}
	d.Update(func(l *ledger.Ledger) { l.BeginWait(id) })
	defer d.Update((*ledger.Ledger).EndWait)
	return d.awaitOutcome(ctx, func(l *ledger.Ledger) (ledger.Outcome, bool) { return l.ForProtection(id) })
}

// FlushForClose waits for the last save that is not local-only, and returns what became of
// it. No call to Save may be in progress.
func (d *Drainer) FlushForClose(ctx context.Context) error {
	d.endSeries(ctx)
	return d.awaitOutcome(ctx, (*ledger.Ledger).ForClose)
}

// FlushForRestore commits the job's newest whole save, even a local-only one, so that a
// restore sees it. A save that was abandoned is no error. Every rank calls it, with the
// name of a new round. A local-only save is rushed until the call ends, and for at least
// patience, since the other ranks may still be waiting for it.
func (d *Drainer) FlushForRestore(ctx context.Context, round string, patience time.Duration) error {
	d.endSeries(ctx)
	err := unlessAbandoned(d.awaitOutcome(ctx, (*ledger.Ledger).ForRestore))

	var held []format.ID
	var everMade bool
	d.locked(func(l *ledger.Ledger) { held, everMade = l.LocalOnly() })
	if !everMade {
		return err
	}
	if err != nil {
		held = nil
	}
	// Each rank may have lost or dropped different local-only saves.
	newest, agreeErr := group.Agree(ctx, d.cfg.Group, round, held, newestOfAll)
	if err != nil || agreeErr != nil || newest == (format.ID{}) {
		return cmp.Or(err, agreeErr)
	}
	until := time.Now().Add(patience)
	d.Update(func(l *ledger.Ledger) { l.Rush(newest, time.Time{}) })
	defer d.Update(func(l *ledger.Ledger) { l.LimitRush(until) })
	return unlessAbandoned(d.awaitOutcome(ctx, func(l *ledger.Ledger) (ledger.Outcome, bool) { return l.ForRushed(newest) }))
}

func unlessAbandoned(err error) error {
	if errors.Is(err, fault.ErrAbandoned) && !errors.Is(err, fault.ErrPeer) || errors.Is(err, ledger.ErrUnshared) {
		return nil
	}
	return err
}

// newestOfAll returns the last id that is in every list, or the zero id.
func newestOfAll(lists [][]format.ID) (format.ID, error) {
	for _, id := range slices.Backward(lists[0]) {
		if !slices.ContainsFunc(lists, func(list []format.ID) bool { return !slices.Contains(list, id) }) {
			return id, nil
		}
	}
	return format.ID{}, nil
}

// endSeries records that the last call will not be repeated. If the other ranks counted a
// call that this rank did not, they need its shard for that call, so it listens for a while.
func (d *Drainer) endSeries(ctx context.Context) {
	d.Update((*ledger.Ledger).EndSeries)
	if world := d.cfg.Group.World; world > 1 {
		d.pause(ctx, ledger.ListenTime(world), func(l *ledger.Ledger) bool { return !l.HasUncountedCall() || l.Err() != nil })
	}
}

// awaitOutcome waits for a save. If time runs out, the error says what is holding it up.
func (d *Drainer) awaitOutcome(ctx context.Context, look func(*ledger.Ledger) (ledger.Outcome, bool)) error {
	outcome, err := await(ctx, d, look)
	d.Update(func(l *ledger.Ledger) { l.NoteTold(outcome) })
	timedOut := err != nil || errors.Is(outcome.Err, fault.ErrStalled) || errors.Is(outcome.Err, fault.ErrTimeout)
	if !timedOut || errors.Is(outcome.Err, fault.ErrAbandoned) {
		return outcome.Err
	}
	obstacles, next := View(d, (*ledger.Ledger).Obstacles), cmp.Or(View(d, headOf).ID, outcome.ID)
	return errors.Join(fmt.Errorf("waiting for %s to commit%s: %w", outcome.ID, d.describeMissing(ctx, next), cmp.Or(err, outcome.Err)), d.Err(), obstacles)
}

// describeMissing returns a clause that names the ranks whose shards of a save are not stored.
func (d *Drainer) describeMissing(ctx context.Context, id format.ID) string {
	if cause := context.Cause(ctx); errors.Is(cause, context.Canceled) || errors.Is(cause, fault.ErrClosed) {
		return ""
	}
	ctx, cancel := wait.Detach(ctx)
	defer cancel()
	g := d.cfg.Group
	sizes, err := object.ListShards(ctx, g.Store, d.cfg.Catalog.Locate(id))
	if err != nil {
		return ", with the store out of reach"
	}
	if missing := format.Missing(g.World, func(rank int) bool { return sizes[rank] > 0 }); missing != nil {
		return fmt.Sprintf(", with no shard of %s from %s", id, missing.Named())
	}
	return ", which is up to rank 0"
}
