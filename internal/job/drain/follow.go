package drain

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// follower reads the catalog into the ledger. A store cannot announce a change, so this is
// the one loop that polls while the rank has nothing to do.
type follower struct {
	*Drainer
	catalog catalog.Follower
	notes   *exchange
	readAt  time.Time
	floor   format.ID // the highest that the destination has been told of
}

// follow reads the catalog often while this rank is waiting for rank 0 to commit or abandon
// a save, and otherwise just often enough to notice a fence.
func (d *Drainer) follow(ctx context.Context) {
	g := d.cfg.Group
	f := follower{Drainer: d, catalog: catalog.Follower{Store: g.Store}, notes: newExchange(d)}
	f.raiseFloor(d.cfg.Catalog) // The mark shows the next job that this one used the spool, even if it saves nothing.
	eager, idle := wait.PollBackoff(g.World), ledger.IdleInterval(g.World)
	for delay := idle; ; {
		select {
		case <-time.After(delay):
			if f.mayRest() {
				d.rested.Store(true)
				continue
			}
		case <-d.poke:
			eager.Reset()
			_ = wait.Stagger(ctx, g.Rank, g.World) // The read fails if ctx has ended.
		case <-ctx.Done():
			return
		}
		f.read(ctx)
		delay = wait.Jitter(idle)
		if head := View(d, headOf); g.Rank != 0 && (head.Stored || head.Lost) {
			delay = eager.Next()
		}
	}
}

// mayRest reports whether a timed read can be left out. A rank with no save pending reads only to
// notice a fence, which rank 0 notices too. A large world at rest then makes 25 reads a second.
// A save ends the rest: see [Drainer.Rouse].
func (f *follower) mayRest() bool {
	g := f.cfg.Group
	return g.Rank != 0 && time.Since(f.readAt) < time.Duration(g.World)*40*time.Millisecond && View(f.Drainer, func(l *ledger.Ledger) bool {
		agenda := l.Agenda(l.Catalog())
		return l.Idle() && !l.Failing(ledger.Following) && !agenda.Listen && len(agenda.Notes) == 0
	})
}

// headOf returns the zero head if there is none.
func headOf(l *ledger.Ledger) ledger.Head {
	head, _ := l.Head()
	return head
}

// read fetches the catalog, exchanges notes, and then shows the catalog to the ledger.
func (f *follower) read(ctx context.Context) {
	done := f.takeNextRead()
	defer close(done)
	f.readAt = time.Now()
	f.rested.Store(false)
	cat, err := f.catalog.Load(ctx)
	var notesErr error
	mayObserve := false
	if err == nil {
		mayObserve, notesErr = f.notes.run(ctx, cat)
		f.raiseFloor(cat)
	}
	if ctx.Err() != nil {
		return
	}
	f.Update(func(l *ledger.Ledger) {
		l.SetError(ledger.Following, err)
		l.SetError(ledger.Exchanging, notesErr)
		if mayObserve {
			l.Observe(cat)
		}
	})
	if err != nil { // Nobody waits for a further read of a store that is failing.
		close(f.takeNextRead())
	}
}

func (f *follower) raiseFloor(cat *catalog.Catalog) {
	if !cat.Floor.After(f.floor) || cat.Check(f.cfg.Group.Term) != nil {
		return
	}
	if err := f.Destination.noteFloor(cat.Floor); err != nil {
		f.cfg.Logger.Debug("failed to note the floor in the spool", "error", err) // A failing disk shows in Save.
		return
	}
	f.floor = cat.Floor
}

// takeNextRead returns the channel that Refresh has been giving out, for the caller to close.
func (d *Drainer) takeNextRead() chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	taken := d.nextRead
	d.nextRead = make(chan struct{})
	return taken
}

// Poke has the catalog read soon.
func (d *Drainer) Poke() {
	select {
	case d.poke <- struct{}{}:
	default:
	}
}

// Rouse has the catalog read if a timed read has been left out, so that a new save does not
// borrow from a checkpoint that went long ago.
func (d *Drainer) Rouse() {
	if d.rested.Load() {
		d.Poke()
	}
}

// Refresh has the catalog read, and returns a channel that is closed once the ledger has
// seen a catalog from after this call. While the store is failing, it is closed at once.
func (d *Drainer) Refresh() <-chan struct{} {
	defer d.Poke()
	return View(d, func(l *ledger.Ledger) chan struct{} {
		if !l.Failing(ledger.Following) {
			return d.nextRead
		}
		closed := make(chan struct{})
		close(closed)
		return closed
	})
}

// AwaitRefresh waits for a [Drainer.Refresh], or until ctx ends.
func (d *Drainer) AwaitRefresh(ctx context.Context) { _ = wait.For(ctx, d.Refresh(), wait.Forever) }
