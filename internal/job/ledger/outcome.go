package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
)

// Outcome is what a caller who waits for a save is told. Err is nil only if the save has
// been seen to commit. The floor passing it is not enough, as it may have been abandoned.
//
// The methods that return an Outcome also report whether the wait is over.
type Outcome struct {
	ID  format.ID
	Err error
}

// ErrUnshared means that this rank has made a save that the other ranks have not.
var ErrUnshared = fmt.Errorf("%w: this rank repeated a call after that save had been given up or made, and the other ranks have not", fault.ErrRefused)

// BeginWait records a call to Wait. A rank that waits cannot repeat a save that has failed,
// so this gives that save up. Through the notes, the other ranks give up theirs after the grace.
func (l *Ledger) BeginWait(given format.ID) {
	l.waiters++
	if l.last != nil && !l.last.ID.After(l.presentID(given)) {
		l.giveUp()
	}
}

// EndWait records that a call to Wait has returned.
func (l *Ledger) EndWait() { l.waiters-- }

// presentID returns the id that a save has now, given the one that Save returned.
func (l *Ledger) presentID(given format.ID) format.ID {
	if seq, ok := l.moved[given.Seq]; ok && given.Generation == l.term.Generation {
		return l.id(seq)
	}
	return given
}

// ForWait returns the outcome of a call to Wait.
func (l *Ledger) ForWait(given format.ID) (Outcome, bool) {
	id := l.presentID(given)
	return l.outcome(id, cmp.Or(l.checkCanCommit(id), l.checkShared(id), l.checkExpiry(), l.checkStall()))
}

// ForClose returns the outcome of the last save that is not local-only. If that one cannot
// commit, Close still waits for earlier ones that can. It also outlasts a stall, because
// this may be the saves' last chance, unless the caller has been told of the stall and so
// is closing because of it. A salvage in the background counts as an earlier save.
func (l *Ledger) ForClose() (Outcome, bool) {
	var reason error
	if l.toldOfStall && l.reached(l.blockedAt()) {
		reason = l.checkStall()
	}
	switch {
	case l.cat.Salvaging():
		return l.awaitSalvage(cmp.Or(reason, l.checkExpiry()))
	case l.lastForStore == nil:
		return Outcome{}, true
	case reason == nil && !slices.ContainsFunc(l.queue(), func(e *entry) bool { return e.state != lost && l.checkCanCommit(e.ID) == nil }):
		reason = l.checkCanCommit(l.lastForStore.ID)
	}
	return l.outcome(l.lastForStore.ID, cmp.Or(reason, l.checkExpiry()))
}

// ForRestore returns the outcome of the last save that is not local-only. It waits until
// the catalog shows even a lost save to be abandoned, since rank 0 restores by the catalog.
func (l *Ledger) ForRestore() (Outcome, bool) {
	if l.lastForStore == nil {
		return Outcome{}, true
	}
	id := l.lastForStore.ID
	return l.outcome(id, cmp.Or(l.checkDepartures(id), l.checkShared(id), l.checkExpiry(), l.checkStall()))
}

// ForRushed is like ForRestore, for a save that every rank is known to hold.
func (l *Ledger) ForRushed(id format.ID) (Outcome, bool) {
	return l.outcome(id, cmp.Or(l.checkDepartures(id), l.checkExpiry(), l.checkStall()))
}

// outcome returns what has become of a save. While the save is still queued, the wait is
// over only if there is a reason to stop waiting.
func (l *Ledger) outcome(id format.ID, reason error) (Outcome, bool) {
	if l.isResumed(id) {
		return l.resumedOutcome(reason)
	}
	ours, e := id.Generation == l.term.Generation, l.find(id)
	// An earlier try may have landed and committed, with another state than the last try's.
	ambiguous := l.last != nil && l.last.ID == id && l.last.varied && l.last.state != held && l.committed[id.Seq]
	var err error
	switch {
	case ambiguous && l.last.state == writing:
		return Outcome{id, reason}, reason != nil
	case ambiguous:
		err = fmt.Errorf("%w: %s has committed, but perhaps with the state of an earlier try; the last one failed: %s",
			fault.ErrRefused, id, fault.ShortText(l.last.why))
	case ours && errors.Is(l.reasons[id.Seq], errIDTaken):
		err = l.skipError(id)
	case ours && l.committed[id.Seq] || l.cat.Committed(id):
	case !ours || id.Seq < 1 || id.Seq > l.lastSeq():
		err = fmt.Errorf("%w: this job made no save %s", fault.ErrNotFound, id)
	case l.cat.Refusal.ID == id:
		err = refusalError(l.cat.Refusal)
	case l.cat.Generation == l.term.Generation && !l.cat.Pending(id):
		err = l.skipError(id)
	case l.fatal != nil:
		err = l.fatal
	case e == nil || e.LocalOnly && id != l.target():
		err = fmt.Errorf("%w: %s is local-only", fault.ErrAbandoned, id)
	default:
		return Outcome{id, reason}, reason != nil
	}
	return Outcome{id, err}, true
}

func (l *Ledger) skipError(id format.ID) error {
	why := cmp.Or(l.reasons[id.Seq], errors.New("it is local-only, or a later save went ahead of it"))
	return fmt.Errorf("%w: %s was skipped: %w", fault.ErrAbandoned, id, why)
}

// checkCanCommit fails if this rank knows, before the catalog shows it, that an open save
// cannot commit. The error is [fault.ErrAbandoned] only if no salvage will commit it either.
func (l *Ledger) checkCanCommit(id format.ID) error {
	e := l.find(id)
	switch {
	case e == nil:
		return nil
	case e.state != lost:
		return l.checkDepartures(id)
	case !l.reached(e.lossIsFinalAt()) && !fault.Persistent(l.errors[Committing].err):
		return nil // Rank 0 is about to abandon the save, and the catalog will then say so.
	case e.sent:
		return fmt.Errorf("%s failed on this rank, and has not committed: %w", e.ID, e.why)
	}
	return fmt.Errorf("%w: %s failed on this rank: %w", fault.ErrAbandoned, e.ID, e.why)
}

// lossIsFinalAt is when a rank stops waiting for the catalog to show a save that it has lost.
func (e *entry) lossIsFinalAt() time.Time {
	if e.state != lost {
		return time.Time{}
	}
	return e.since.Add(grace)
}

// checkDepartures fails if a rank that a save needs has closed.
func (l *Ledger) checkDepartures(id format.ID) error {
	if err := l.checkSalvagers(); err != nil {
		return err
	}
	for _, d := range l.departures {
		if id.Seq > d.Held {
			return d.withCause(fmt.Errorf("%w: %w: rank %d has closed without making %s", fault.ErrAbandoned, fault.ErrPeer, d.Rank, id))
		}
		if id.Seq > d.Stored {
			return d.tooEarlyFor(id)
		}
	}
	return nil
}

// checkShared fails for a save that this rank seems to have made alone. The other ranks
// will offer their shards for it once they move on, but they may not while this one waits.
func (l *Ledger) checkShared(id format.ID) error {
	if e := l.find(id); e != nil && l.reached(l.unsharedAt(e)) {
		return fmt.Errorf("save %s: %w", id, ErrUnshared)
	}
	return nil
}

// unsharedAt is when a save that no other rank has told of counts as this rank's alone.
func (l *Ledger) unsharedAt(e *entry) time.Time {
	if l.cfg.World == 1 || !e.stored || !e.series.overcounted || e.series.First+l.shared[e.series.seriesKey] > e.ID.Seq {
		return time.Time{}
	}
	return e.since.Add(grace + IdleInterval(l.cfg.World))
}

// checkExpiry fails once the time to stop is up, and this rank has nothing left to upload.
func (l *Ledger) checkExpiry() error {
	if !l.reached(l.expiresAt) {
		return nil
	}
	if _, busy := l.NextUpload(); busy {
		return nil
	}
	return errStopExpired
}

// Idle reports whether no save of this rank's, or of the last job's, is pending.
func (l *Ledger) Idle() bool { return len(l.open) == 0 && !l.cat.Salvaging() }

// Uncommitted reports whether the last save that is not local-only has not been seen to commit.
// The save that the job resumed from counts as one.
func (l *Ledger) Uncommitted() bool {
	return l.cat.Salvaging() || l.lastForStore != nil && !l.committed[l.lastForStore.ID.Seq]
}

// LocalOnly returns the pending local-only saves that this rank holds, and whether it has
// ever made one. All ranks make the same calls, so they agree on the latter.
func (l *Ledger) LocalOnly() (ids []format.ID, everMade bool) {
	for _, e := range l.held() {
		if e.LocalOnly {
			ids = append(ids, e.ID)
		}
	}
	return ids, l.madeLocal
}
