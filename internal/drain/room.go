package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
)

// MakeRoom keeps this rank within its budget of spool files as it writes one
// more. It returns a file to overwrite, or the zero id if a new one fits. If
// all must be kept, it waits with block, and otherwise fails.
func (l *Ledger) MakeRoom(ctx context.Context, budget int, block bool) (format.ID, error) {
	defer l.changed.Notify()
	var victim format.ID
	var found bool
	err := l.await(ctx, func() bool {
		if victim, found = l.victim(budget); found {
			l.files = slices.DeleteFunc(l.files, func(id format.ID) bool { return id == victim })
			if e := l.find(victim); e != nil {
				e.state = lost
			}
		}
		return found || !block || l.fatal != nil
	})
	if found {
		return victim, nil
	}
	return victim, errors.Join(err, fmt.Errorf(
		"%w: its %d are in flight, the newest, pinned or milestones; raise SpoolSaves or save less often", fault.ErrSpoolFull, budget))
}

// victim chooses the file that is worth least.
func (l *Ledger) victim(budget int) (format.ID, bool) {
	if spare := l.settledFiles(false); len(spare) > 0 {
		return spare[0], true
	}
	if len(l.files) < budget {
		return format.ID{}, true
	}
	// The newest is what salvage would want if this save were cut short.
	newest, inFlight := l.find(l.files[len(l.files)-1]), l.inFlight()
	droppable := func(e *entry) bool { return e != nil && e.state == held && !e.Keep && e != inFlight }
	var waiting []*entry
	for _, e := range l.open {
		if droppable(e) && e != newest {
			if e.LocalOnly {
				return e.ID, true
			}
			waiting = append(waiting, e)
		}
	}
	if cache := l.settledFiles(true); len(cache) > 0 {
		return cache[0], true
	}
	if len(waiting) == 0 {
		return format.ID{}, false
	}
	switch only := len(waiting) == 1 && droppable(newest); {
	case only && waiting[0] == l.lastBound:
		// Close will wait for it, and one local-only save is replacing another.
		return newest.ID, true
	case only && l.skips >= 2 && newest != l.lastBound:
		// With no choice of what to drop, ranks that hear of the floor at different
		// moments can each drop the other's next save, for ever.
		waiting = append(waiting, newest)
	}
	return slices.MinFunc(waiting, func(a, b *entry) int { return cmp.Compare(l.worth(a), l.worth(b)) }).ID, true
}

// worth ranks the saves that may be dropped. It is the same on every rank, so
// ranks that drop at different moments still keep the same saves.
func (l *Ledger) worth(e *entry) int {
	switch {
	case e.LocalOnly:
		return -1
	case e == l.lastBound:
		return math.MaxInt
	}
	return bits.TrailingZeros64(e.ordinal)
}

// settledFiles returns the files that wait for nothing. The latest checkpoint's
// is a cache, and is among them only withCache.
func (l *Ledger) settledFiles(withCache bool) []format.ID {
	latest := l.cat.Latest()
	return slices.DeleteFunc(slices.Clone(l.files), func(id format.ID) bool {
		if !l.cat.Settled(id) {
			e := l.find(id)
			return e != nil && e.state != lost
		}
		return !withCache && latest != nil && latest.ID == id
	})
}

// TakeSettled returns the files that wait for nothing, for the caller to delete.
func (l *Ledger) TakeSettled(withCache bool) []format.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	settled := l.settledFiles(withCache)
	l.files = slices.DeleteFunc(l.files, func(id format.ID) bool { return slices.Contains(settled, id) })
	return settled
}
