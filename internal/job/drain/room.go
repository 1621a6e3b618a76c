package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
)

var errDropped = errors.New("it was dropped from a full spool")

// MakeRoom keeps this rank within its budget of spool files as it writes one
// more. It returns a file to overwrite, or the zero file if a new one fits. If
// all must be kept, it waits with block, and otherwise fails. It drops nothing
// for a call that has been cancelled.
func (d *Drainer) MakeRoom(ctx context.Context, budget int, block bool) (spool.File, error) {
	l := d.Ledger
	full := fmt.Errorf("%w: its %d are in flight, the newest, pinned or milestones; raise SpoolSaves or save less often", fault.ErrSpoolFull, budget)
	if ctx.Err() != nil {
		return spool.File{}, context.Cause(ctx)
	}
	for {
		var victim spool.File
		var found bool
		l.update(func() {
			if victim, found = d.victim(budget); !found || victim == (spool.File{}) {
				return
			}
			for _, e := range l.held() {
				if e.file == victim.ID {
					e.lose(errDropped)
				}
			}
		})
		if found {
			return victim, nil
		}
		if !block || l.Err() != nil {
			return victim, full
		}
		if err := l.await(ctx, func() bool { _, found := d.victim(budget); return found || l.fatal != nil }); err != nil {
			return victim, errors.Join(err, full)
		}
	}
}

// victim chooses the file that is worth least.
func (d *Drainer) victim(budget int) (spool.File, bool) {
	l, files := d.Ledger, d.Spool.Files()
	view := l.view()
	holding := func(hold spool.Hold) int {
		return slices.IndexFunc(files, func(f spool.File) bool { return d.Spool.Hold(f, view) == hold })
	}
	if i := holding(spool.Reusable); i >= 0 {
		return files[i], true
	}
	if len(files) < budget {
		return spool.File{}, true
	}
	cache := holding(spool.Cached)
	held := l.held()
	backlog := order.Backlog{Saves: saves(held), HasCache: cache >= 0, Skips: l.skips}
	for i, e := range held {
		// A file may be offered for two saves, and then stays if either needs it to.
		backlog.Saves[i].Keep = slices.ContainsFunc(held, func(user *entry) bool {
			protected := user.Keep || user.ID == l.target() || user != e && (user == l.inFlight() || user == held[len(held)-1])
			return user.file == e.file && protected
		})
	}
	if e := l.inFlight(); e != nil {
		backlog.InFlight = e.ID
	}
	if l.lastBound != nil {
		backlog.LastBound = l.lastBound.ID
	}
	switch id, found := backlog.Victim(); {
	case !found:
		return spool.File{}, false
	case id == format.ID{}:
		return files[cache], true
	default:
		return d.Spool.File(l.find(id).file), true
	}
}

// view is what the spool needs to know of the saves.
func (l *Ledger) view() spool.View {
	view := spool.View{Catalog: l.cat}
	for _, e := range l.open {
		if e.state != lost {
			view.Waiting = append(view.Waiting, e.file)
		}
	}
	return view
}

// Sweep deletes the spool's files whose hold is no stronger than the given one, and
// reports whether there were any. No save may be in progress, unless that hold is
// [spool.Useless].
func (d *Drainer) Sweep(hold spool.Hold) bool {
	l := d.Ledger
	l.mu.Lock()
	view := l.view()
	l.mu.Unlock()
	freed, err := d.Spool.Sweep(view, hold)
	if err != nil {
		l.log.Warn("failed to clean the spool", "error", err)
	}
	return freed
}

// sweep clears out what earlier generations and restores left in the spool,
// whenever there is a new latest checkpoint.
func (d *Drainer) sweep(ctx context.Context) {
	l := d.Ledger
	latest := func() format.ID {
		if row := l.cat.Latest(); row != nil {
			return row.ID
		}
		return format.ID{}
	}
	for swept := (format.ID{Generation: -1}); ; {
		var now format.ID
		if l.await(ctx, func() bool { now = latest(); return now != swept }) != nil {
			return
		}
		swept = now
		d.Sweep(spool.Useless)
	}
}
