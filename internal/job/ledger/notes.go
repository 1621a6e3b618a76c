package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// While saves commit, ranks hear of each other through the catalog alone. When a call
// is repeated, or a save is slow to commit, they also exchange notes. This file decides
// what a rank says, and what it makes of what it hears.

// Note tells the other ranks of a count, or makes one request of them.
type Note struct {
	Count   count `json:"count,omitzero"`
	Leader  bool  `json:"leader,omitempty"`  // The count is rank 0's.
	Stalled int64 `json:"stalled,omitempty"` // This save of the counted series is held up.
	Awaited int64 `json:"awaited,omitempty"` // A call to Wait is held up by this save.
	Asked   int64 `json:"asked,omitempty"`   // Rank 0 wants each rank to confirm this save.
}

// Name is equal for equal notes, so that a note which many ranks post is stored once.
func (n Note) Name() string {
	c := n.Count
	return fmt.Sprintf("%d_%d_%d_%d_%t_%d_%d_%d", c.Pass, c.Step, c.First, c.Saves, n.Leader, n.Stalled, n.Awaited, n.Asked)
}

// Departure says how far a rank that has closed had come.
type Departure struct {
	Rank   int   `json:"rank"`
	Stored int64 `json:"stored"` // No later save can commit in this launch.
	Held   int64 `json:"held"`   // No later save can commit even in a salvage.
	// Salvaging says that it left before the last job's saves had been salvaged.
	Salvaging bool `json:"salvaging,omitempty"`
	// Death names the ranks that seemed dead when it left. The others may not have heard yet.
	Death *fault.Remote `json:"death,omitempty"`
}

// tooEarlyFor returns the error for a save that the rank has left in its spool.
func (d Departure) tooEarlyFor(id format.ID) error {
	return d.withCause(fmt.Errorf("%w: rank %d has closed before %s could commit; it stays in the spools for the next Join", fault.ErrPeer, d.Rank, id))
}

// withCause adds the likely cause of a departure to an error that the departure has caused.
func (d Departure) withCause(err error) error {
	if d.Death == nil {
		return err
	}
	return fmt.Errorf("%w; it had found %w", err, d.Death)
}

// hearing is the part of the ledger that knows what the other ranks have said.
type hearing struct {
	awaited    request     // the last save that holds up some rank's Wait
	asked      request     // the last save that rank 0 has asked the ranks to confirm
	departures []Departure // the rank that held least is first
	waiters    int         // how many calls to Wait are in progress on this rank
	listening  bool        // See [Ledger.Listen].
}

// request is a save that some rank has asked about, and when this rank heard of that.
type request struct {
	seq   int64
	since time.Time
}

// overdue reports whether a request has covered a save for the whole grace.
func (l *Ledger) overdue(r request, seq int64) bool {
	return r.seq >= seq && l.reached(r.since.Add(grace))
}

// Agenda is what a rank has to say, and whether it has cause to read the others' notes.
type Agenda struct {
	Notes  []Note
	Listen bool
	// Urgent says that the catalog must not be observed until the notes have been read.
	// It abandons the id of a save that the notes may show to have a higher one.
	Urgent bool
	// Stalled is how long the next save has waited for other ranks, if that is long.
	Stalled time.Duration
}

// Agenda goes by a catalog that the ledger has not observed yet, so that a save can be
// moved to a higher id before it is retired under its old one.
func (l *Ledger) Agenda(cat *catalog.Catalog) Agenda {
	var a Agenda
	if l.fatal != nil || cat.Check(l.term) != nil {
		return a
	}
	// After a save has failed, some rank may repeat it, or may have done so.
	failure := cat.Skip.Why != nil && !cat.Skip.Routine && cat.Skip.Through.After(l.id(cat.LastCommit()))
	refused := failure && errors.Is(cat.Skip.Why, fault.ErrRefused)
	asking := cat.Pending(l.id(l.asked.seq))
	a.Listen = failure || asking || l.listening || l.lastDoubtful != nil || l.last != nil && l.last.state == failed
	a.Urgent = (failure || l.lastDoubtful != nil) && slices.ContainsFunc(l.held(), func(e *entry) bool {
		return !cat.Pending(e.ID) && e.ID.Seq > cat.LastCommit()
	})
	for _, s := range l.recent {
		if s.Saves > 1 && s.end() >= cat.LastCommit() || refused && s == l.current() {
			a.Notes = append(a.Notes, l.noteOf(s))
		}
	}
	if asking {
		a.Notes = append(a.Notes, Note{Asked: l.asked.seq})
	}
	if waited := l.now.Sub(l.waitingSince); l.cat.Salvaging() && waited > IdleInterval(l.cfg.World) {
		a.Stalled = waited
	}
	e := l.head()
	if e == nil || !cat.Pending(e.ID) {
		return a
	}
	if waited := l.now.Sub(e.since); (e.stored || e.state == lost) && waited > IdleInterval(l.cfg.World) {
		a.Stalled = waited
	}
	if e.series != nil && (a.Stalled > 0 || refused) {
		n := l.noteOf(e.series)
		if !e.LocalOnly {
			n.Stalled = e.ID.Seq
		}
		a.Notes = append(a.Notes, n)
	}
	if a.Stalled > 0 && l.waiters > 0 {
		a.Notes = append(a.Notes, Note{Awaited: e.ID.Seq})
	}
	return a
}

func (l *Ledger) noteOf(s *series) Note { return Note{Count: s.count, Leader: l.cfg.Rank == 0} }

// Listen puts reading the notes on the agenda for as long as it is on. Rank 0 uses it
// when it has found shards of different calls under one id.
func (l *Ledger) Listen(on bool) { l.listening = on }

// Hear takes in all the notes and departures that have been posted, this rank's included.
func (l *Ledger) Hear(notes map[string]Note, departures map[string]Departure) {
	for _, n := range notes {
		if n.Count.First > 0 {
			l.hearCount(n.Count)
		}
		// A note is surely another rank's only if exactly one of the two is rank 0.
		if key := n.Count.seriesKey; n.Count.First > 0 && n.Leader != (l.cfg.Rank == 0) {
			l.shared[key] = max(l.shared[key], n.Count.Saves)
		}
		if n.Awaited > l.awaited.seq {
			l.awaited = request{n.Awaited, l.now}
		}
		l.Ask(n.Asked)
	}
	l.departures = slices.SortedFunc(maps.Values(departures), func(a, b Departure) int { return cmp.Compare(a.Held, b.Held) })
	if l.last != nil && l.overdue(l.awaited, l.last.ID.Seq) {
		l.giveUp()
	}
	l.catchUp()
	for _, n := range notes {
		if n.Stalled > 0 {
			l.vacate(n.Count, n.Stalled)
		}
	}
	l.retire()
	if e := l.head(); e != nil {
		l.SetError(awaitingRanks, l.checkDepartures(e.ID))
	} else if l.cat.Salvaging() {
		l.SetError(awaitingRanks, l.checkSalvagers())
	}
}

// Ask records that rank 0 wants a save confirmed. That may be a lower save than the last
// that it asked about, if a restore has gone back for a local-only save.
func (l *Ledger) Ask(seq int64) {
	if seq > l.asked.seq || l.cat.Pending(l.id(seq)) && !l.cat.Pending(l.id(l.asked.seq)) {
		l.asked = request{seq, l.now}
	}
}

// Confirmation answers rank 0's question: is this rank's shard of a save that of its last
// call for the step?
type Confirmation struct {
	Seq    int64
	IsLast bool
}

// Confirm returns this rank's answer, if it has one yet. A rank does not know that a call
// was its last until it has moved on. If some rank's Wait, perhaps its own, is held up
// meanwhile, the answer becomes no.
func (l *Ledger) Confirm() (c Confirmation, known bool) {
	c.Seq = l.asked.seq
	switch e := l.find(l.id(c.Seq)); {
	case e == nil:
		return c, l.cat.Pending(l.id(c.Seq))
	case e.state == lost || e.series.last.file != e.file:
		return c, true
	case !e.series.ended:
		return c, l.overdue(l.awaited, c.Seq) && l.overdue(l.asked, c.Seq)
	default:
		c.IsLast = true
		return c, e.stored
	}
}

// Departure returns what this rank tells the others as it closes.
func (l *Ledger) Departure() Departure {
	d := Departure{Rank: l.cfg.Rank, Stored: l.cat.LastSettled(), Held: l.cat.LastSettled(), Salvaging: l.cat.Salvaging()}
	for _, e := range l.open {
		if e.sent || e.state == held || e.state == writing {
			d.Held = e.ID.Seq
		}
		if e.stored && l.cfg.Rank != 0 { // Nothing commits once rank 0 has gone.
			d.Stored = e.ID.Seq
		}
	}
	return d
}
