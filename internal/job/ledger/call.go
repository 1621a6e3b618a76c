package ledger

import (
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
)

// Repeat says how a call to Save relates to the call before it.
type Repeat uint8

const (
	// NoRepeat is a call that every rank makes: it is for another step, the last call
	// succeeded, or the state has changed since.
	NoRepeat Repeat = iota
	// MaybeRepeat follows an error for the same step, so this rank may be making it alone.
	MaybeRepeat
	// SameAgain is a MaybeRepeat that would write the very same shard.
	SameAgain
)

// Call describes one call to Save.
type Call struct {
	Step       int64
	LocalOnly  bool
	MustCommit bool // The save is never dropped from a full spool.
	Yields     bool // It is dropped after all, if no other file can be, so peers do not keep it.
	Pin        string
	Repeat     Repeat
}

// Ticket is the ledger's answer to a call. Hand it back to [Ledger.Finish].
type Ticket struct {
	ID format.ID
	// Stamp goes into the shard. Its First and Last are the call's place in its series,
	// if this rank is sure of that.
	Stamp format.Stamp
	// Follows says that the call is not the first of its series.
	Follows bool
	// Written says that an earlier call has written this shard, so there is nothing to do.
	Written bool

	entry *entry
}

// Begin records a call, and gives its save an id. Every call must be recorded, whatever
// becomes of it, because ranks agree on ids only by making the same calls. A call takes the
// next id, unless it may be a repeat and the last call's id can still be used.
func (l *Ledger) Begin(c Call) Ticket {
	s := l.seriesOf(c.Step)
	s.calls++
	l.madeLocal = l.madeLocal || c.LocalOnly
	repeat := s.calls > 1 && c.Repeat != NoRepeat
	if repeat {
		s.doubtful, l.lastDoubtful = true, s
	}
	t := Ticket{Follows: s.calls > 1, Stamp: format.Stamp{Token: l.term.Token, Pass: s.Pass, Unsure: l.lastDoubtful != nil}}
	if !s.doubtful {
		t.Stamp.First, t.Stamp.Last = s.calls, s.calls
	}

	switch e := s.last; {
	case repeat && c.Repeat == SameAgain && l.hasLastState(e):
		t.Written = true
	case repeat && l.mayRetry(e, c):
		e.state, e.why, e.file, e.MustCommit, e.yields = writing, nil, e.ID, c.MustCommit, c.Yields
		e.varied = e.varied || c.Repeat != SameAgain
	default:
		l.add(s, c)
		s.overcounted = s.overcounted || repeat
	}
	e := s.last
	e.given, e.pin = true, c.Pin
	if !t.Written {
		e.call = t.Stamp.First
	}
	e.sent = e.sent || l.cfg.NoSpool
	l.last, t.entry, t.ID = e, e, e.ID
	l.retire()
	return t
}

// hasLastState reports whether a save has committed with the state of the last call, or
// is on its way to. A write to the store that failed may have landed all the same, and
// what landed may have been an earlier call's state.
func (l *Ledger) hasLastState(e *entry) bool {
	if l.committed[e.ID.Seq] {
		return e.state == held || !e.varied
	}
	return e.state == held && l.cat.Pending(e.ID)
}

// mayRetry reports whether a call may take over the id of a save that failed. If the
// failed try reached the store, it commits with the pin that it had, so the pins must agree.
func (l *Ledger) mayRetry(e *entry, c Call) bool {
	return e.state == failed && l.cat.Pending(e.ID) && e.LocalOnly == c.LocalOnly && (!e.sent || e.pin == c.Pin)
}

// add gives a series one more save.
func (l *Ledger) add(s *series, c Call) {
	l.giveUp()
	s.Saves++
	if !c.LocalOnly {
		l.ordinal++
	}
	id := l.id(s.end())
	s.last = &entry{Save: order.Save{ID: id, LocalOnly: c.LocalOnly, MustCommit: c.MustCommit, Ordinal: l.ordinal}, series: s, file: id, yields: c.Yields}
	// No rank waits for a lost local-only save, so its entry can go.
	l.open = slices.DeleteFunc(l.open, func(e *entry) bool { return e.LocalOnly && e.state == lost })
	l.insert(s.last)
}

// Finish records how the writing of a save ended. It reports whether the save now waits
// for the other ranks, and not for an upload of this one's.
func (l *Ledger) Finish(t Ticket, size int64, err error) (waitsForOthers bool) {
	e := t.entry
	if t.Written {
		return e.stored
	}
	l.SetError(saving, err)
	switch {
	case err != nil && e == l.last && !e.series.ended:
		e.state, e.why = failed, err
	case err != nil:
		l.lose(e, err)
	case l.cfg.NoSpool && e.ID != e.file:
		l.lose(e, errRenumbered)
	default:
		e.state, e.size, e.stored, e.since = held, size, l.cfg.NoSpool, l.now
	}
	if err == nil {
		l.stats.Saves++
		l.stats.Bytes += size
		l.stats.LocalStep = e.series.Step
	}
	return e.state != held || e.stored
}

// giveUp records that the last save, if it failed, will not be tried again. Rank 0 can
// then be told not to wait for it.
func (l *Ledger) giveUp() {
	if l.last != nil && l.last.state == failed {
		l.lose(l.last, l.last.why)
	}
}
