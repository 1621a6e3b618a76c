package ledger

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// A job may run before the last job's saves have committed. Until the catalog shows that their
// salvage is over, they are ahead of all this job's own, none of which is uploaded or abandoned.

// resuming is the part of the ledger that follows such a salvage.
type resuming struct {
	resumedCommitted       bool
	salvageUnreadableSince time.Time
}

// observeSalvage takes in what a new catalog shows of the salvage.
func (l *Ledger) observeSalvage(before *catalog.Catalog) {
	if before.Salvaging() && l.cat.Floor != before.Floor {
		l.waitingSince, l.toldOfStall = time.Time{}, false
	}
	if id := l.cfg.Resumed; before.Pending(id) && !l.cat.Pending(id) {
		l.resumedCommitted = l.cat.Committed(id)
		if !l.resumedCommitted && l.fatal == nil {
			l.stats.LastLoss = fmt.Sprintf("save %s of the last job: it was given up before it could commit", id)
			l.log(slog.LevelWarn, "the last job's newest save will not commit", "id", id)
		}
	}
	if before.Salvaging() && !l.cat.Salvaging() {
		l.skips = 0
		l.SetError(salvaging, nil)
		l.SetError(awaitingRanks, nil)
	}
}

// EndSalvageTry records how a try at some part of the salvage ended. Unreadable says that err
// came from reading the spool. It reports whether to give that file up, because it has kept
// a save of this job waiting for too long.
func (l *Ledger) EndSalvageTry(err error, unreadable bool) (giveUp bool) {
	if l.cat.Salvaging() {
		l.SetError(salvaging, err)
	}
	if !unreadable {
		l.salvageUnreadableSince = time.Time{}
		return false
	}
	l.salvageUnreadableSince = cmp.Or(l.salvageUnreadableSince, l.now)
	superseded := l.lastForStore != nil && l.lastForStore.state == held
	return superseded && l.reached(l.salvageUnreadableSince.Add(unreadableLimit))
}

// resumedOutcome is [Ledger.outcome] for the save that the job resumed from.
func (l *Ledger) resumedOutcome(reason error) (Outcome, bool) {
	id := l.cfg.Resumed
	switch {
	case l.resumedCommitted:
		return Outcome{ID: id}, true
	case l.fatal != nil:
		return Outcome{id, l.fatal}, true
	case !l.cat.Pending(id):
		return Outcome{id, fmt.Errorf("%w: %s could not be salvaged", fault.ErrAbandoned, id)}, true
	}
	reason = cmp.Or(l.checkSalvagers(), reason)
	return Outcome{id, reason}, reason != nil
}

// awaitSalvage is the outcome for a call that cannot go on until the salvage is over.
func (l *Ledger) awaitSalvage(reason error) (Outcome, bool) {
	reason = cmp.Or(l.fatal, l.checkSalvagers(), reason)
	return Outcome{l.cfg.Resumed, reason}, reason != nil
}

// checkSalvagers fails if a rank has closed in the middle of the salvage, which needs them all.
func (l *Ledger) checkSalvagers() error {
	i := slices.IndexFunc(l.departures, func(d Departure) bool { return d.Salvaging })
	if i < 0 || !l.cat.Salvaging() {
		return nil
	}
	return l.departures[i].tooEarlyFor(l.cfg.Resumed)
}

// isResumed reports whether the job resumed from a save that had not committed, and id is it.
func (l *Ledger) isResumed(id format.ID) bool { return id != format.ID{} && id == l.cfg.Resumed }
