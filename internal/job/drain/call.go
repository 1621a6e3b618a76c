package drain

import (
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
)

// Repeat says how a call to Save stands to the one before it, if that was of the
// same step.
type Repeat uint8

const (
	// NoRepeat is a call that every rank makes: the last one succeeded, or the state
	// has changed since.
	NoRepeat Repeat = iota
	// MaybeRepeat follows an error, so this rank may be making it alone.
	MaybeRepeat
	// SameAgain is a MaybeRepeat that would write the very same shard.
	SameAgain
)

// Call is what a caller says of a save.
type Call struct {
	Step      int64
	LocalOnly bool
	Keep      bool // never dropped from a full spool
	Pin       string
	Repeat    Repeat
}

// Ticket is the ledger's answer to a call.
type Ticket struct {
	ID format.ID
	// Label is for the shard. Its First and Last are the call's place in its series,
	// if this rank is sure of that.
	Label format.Call
	// Follows says that the call is not the first of its series.
	Follows bool
	// Written says that an earlier call has done the work, so Finish is not due.
	Written bool

	entry *entry
}

// Begin counts a call, and gives its save an id. Every call must be counted,
// whatever becomes of it.
func (l *Ledger) Begin(c Call) (t Ticket) {
	l.update(func() {
		s := l.seriesOf(c.Step)
		s.calls++
		l.madeLocal = l.madeLocal || c.LocalOnly
		t.Follows = s.calls > 1
		repeat := t.Follows && c.Repeat != NoRepeat
		if repeat {
			s.doubtful, l.lastDoubtful = true, s
		}
		t.Label = format.Call{Launch: l.term.Launch, Pass: s.Pass, Unsure: l.lastDoubtful != nil}
		if !s.doubtful {
			t.Label.First, t.Label.Last = s.calls, s.calls
		}

		switch e := s.last; {
		case repeat && c.Repeat == SameAgain && l.serves(e):
			t.Written = true
		case repeat && l.mayRetry(e, c):
			e.state, e.why, e.file, e.Keep = writing, nil, e.ID, c.Keep
			e.varied = e.varied || c.Repeat != SameAgain
		default:
			l.add(s, c)
			s.overcounted = s.overcounted || repeat
		}
		l.last, t.entry, t.ID = s.last, s.last, s.last.ID
		s.last.given, s.last.pin, s.last.sent = true, c.Pin, s.last.sent || !l.spooled
	})
	return t
}

// serves reports whether the last call's state has committed as an entry, or is on
// its way to. An upload that failed may have landed, and may have been an earlier
// call's.
func (l *Ledger) serves(e *entry) bool {
	if l.committed[e.ID.Seq] {
		return e.state == held || !e.varied
	}
	return e.state == held && l.cat.Pending(e.ID)
}

// mayRetry reports whether a call may take over the id of a save that failed. If an
// upload of that one has landed, it has the pin that it had.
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
	s.last = &entry{Save: order.Save{ID: id, LocalOnly: c.LocalOnly, Keep: c.Keep, Ordinal: l.ordinal}, series: s, file: id}
	// A lost local-only save holds nobody up.
	l.open = slices.DeleteFunc(l.open, func(e *entry) bool { return e.LocalOnly && e.state == lost })
	l.insert(s.last)
}

// Finish records how the writing of a save ended.
func (l *Ledger) Finish(t Ticket, size int64, err error) {
	l.update(func() {
		l.setTrouble(saving, err)
		switch e := t.entry; {
		case err != nil && e == l.last && !e.series.ended:
			e.state, e.why = failed, err
		case err != nil:
			e.lose(err)
		case !l.spooled && e.ID != e.file:
			e.lose(errRenumbered)
		default:
			e.state, e.size, e.stored, e.since = held, size, !l.spooled, time.Now()
		}
		if err == nil {
			l.stats.Saves, l.stats.LocalStep, l.stats.Bytes = l.stats.Saves+1, t.entry.series.Step, l.stats.Bytes+size
		}
	})
}

// giveUp says that a failed save will not be tried again, so that the other
// ranks need not wait for it.
func (l *Ledger) giveUp() {
	if l.last != nil && l.last.state == failed {
		l.last.lose(l.last.why)
	}
}
