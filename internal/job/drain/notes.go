package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// While saves commit, ranks hear of each other through the catalog alone. When a
// call is repeated, or a save is slow to settle, they also exchange notes.

// grace is how long a rank may hold up another's Wait with a save that it has
// failed to make, and may yet repeat.
const grace = 4 * time.Second

// note tells of a count, or makes one request.
type note struct {
	Count   count `json:"count,omitzero"`
	Leader  bool  `json:"leader,omitempty"`  // the count is rank 0's
	Stalled int64 `json:"stalled,omitempty"` // this save of the count's is bound for the store, and held up
	Awaited int64 `json:"awaited,omitempty"` // a call to Wait is held up by this save
	Asked   int64 `json:"asked,omitempty"`   // rank 0 wants each rank to confirm this save
}

func (n note) name() string {
	c := n.Count
	return fmt.Sprintf("%d_%d_%d_%d_%t_%d_%d_%d", c.Pass, c.Step, c.First, c.Saves, n.Leader, n.Stalled, n.Awaited, n.Asked)
}

// request is a save that some rank has asked about, and when this one heard that.
type request struct {
	seq   int64
	since time.Time
}

func (r *request) raise(seq int64) {
	if seq > r.seq {
		*r = request{seq, time.Now()}
	}
}

// overdue reports whether the request has covered a save for longer than grace.
func (r request) overdue(seq int64) bool { return r.seq >= seq && time.Since(r.since) > grace }

// departure is the note of a rank that has closed.
type departure struct {
	Rank   int   `json:"rank"`
	Stored int64 `json:"stored"` // no later save can commit in this launch
	Held   int64 `json:"held"`   // no later save can ever commit
}

const departuresDir = "left"

func confirmationsDir(seq int64) string { return fmt.Sprintf("confirm-%d", seq) }

// agenda is what a rank has to say, and whether it has cause to listen.
type agenda struct {
	notes  []note
	listen bool
	// urgent says that the catalog must not be taken in until the notes have been read:
	// it abandons the id of a save that they may show to have a higher one.
	urgent  bool
	stalled time.Duration // how long it has waited for others to settle the next save
}

// agenda goes by a catalog that the ledger has not taken in yet, so that a save is
// renumbered before it is settled under its old id.
func (l *Ledger) agenda(cat *catalog.Catalog, patience time.Duration) agenda {
	l.mu.Lock()
	defer l.mu.Unlock()
	var a agenda
	if l.fatal != nil || cat.Check(l.term) != nil {
		return a
	}
	// After a save has gone wrong, some rank may repeat it, or may have.
	mishap := cat.Skip.Why != nil && !cat.Skip.Routine && cat.Skip.Through.After(l.id(cat.LastCommit()))
	refused := mishap && errors.Is(cat.Skip.Why, fault.ErrRefused)
	asking := cat.Pending(l.id(l.asked.seq))
	a.listen = mishap || asking || l.misnumbered || l.lastDoubtful != nil || l.last != nil && l.last.state == failed
	a.urgent = (mishap || l.lastDoubtful != nil) && slices.ContainsFunc(l.held(), func(e *entry) bool {
		return !cat.Pending(e.ID) && e.ID.Seq > cat.LastCommit()
	})
	for _, s := range l.recent {
		if s.Saves > 1 && s.end() >= cat.LastCommit() || refused && s == l.current() {
			a.notes = append(a.notes, note{Count: s.count})
		}
	}
	if asking {
		a.notes = append(a.notes, note{Asked: l.asked.seq})
	}
	e := l.next()
	if e == nil || !cat.Pending(e.ID) {
		return a
	}
	if waited := time.Since(e.since); (e.stored || e.state == lost) && waited > patience {
		a.stalled = waited
	}
	if e.series != nil && (a.stalled > 0 || refused) {
		n := note{Count: e.series.count}
		if !e.LocalOnly {
			n.Stalled = e.ID.Seq
		}
		a.notes = append(a.notes, n)
	}
	if a.stalled > 0 && l.waiters > 0 {
		a.notes = append(a.notes, note{Awaited: e.ID.Seq})
	}
	return a
}

func (l *Ledger) hear(notes map[string]note, departures map[string]departure, isLeader bool) {
	for _, n := range notes {
		if n.Count.First > 0 {
			l.hearCount(n.Count)
		}
		if key := n.Count.seriesKey; n.Count.First > 0 && n.Leader != isLeader {
			l.shared[key] = max(l.shared[key], n.Count.Saves)
		}
		l.awaited.raise(n.Awaited)
		l.ask(n.Asked)
	}
	l.left = slices.SortedFunc(maps.Values(departures), func(a, b departure) int { return cmp.Compare(a.Held, b.Held) })
	if l.last != nil && l.awaited.overdue(l.last.ID.Seq) {
		l.giveUp()
	}
	l.catchUp()
	for _, n := range notes {
		if n.Stalled > 0 {
			l.vacate(n.Count, n.Stalled)
		}
	}
	if e := l.next(); e != nil {
		l.setTrouble(peers, l.deserted(e.ID))
	}
}

// ask records that rank 0 wants a save confirmed. That may be one below the last, if
// a restore has gone back for a local-only save.
func (l *Ledger) ask(seq int64) {
	if l.cat.Pending(l.id(seq)) && !l.cat.Pending(l.id(l.asked.seq)) {
		l.asked = request{}
	}
	l.asked.raise(seq)
}

// confirmation answers rank 0: is this rank's shard of a save that of its last call
// for the step? That is not known until the rank has moved on. If some rank's Wait,
// perhaps its own, is held up meanwhile, the answer becomes no.
func (l *Ledger) confirmation() (seq int64, isLast, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seq = l.asked.seq
	switch e := l.find(l.id(seq)); {
	case e == nil:
		return seq, false, l.cat.Pending(l.id(seq))
	case e.state == lost || e.series.last.file != e.file:
		return seq, false, true
	case !e.series.ended:
		return seq, false, l.awaited.overdue(seq) && l.asked.overdue(seq)
	default:
		return seq, true, e.stored
	}
}

// exchange is a rank's side of the notes. It is for one goroutine.
type exchange struct {
	ledger        *Ledger
	notes         group.Board[note]
	departures    group.Board[departure]
	confirmations group.Board[bool]
	listened      time.Time
}

func newExchange(l *Ledger, g group.Group) *exchange {
	x := &exchange{ledger: l}
	x.notes.Group, x.departures.Group, x.confirmations.Group = g, g, g
	x.departures.SetDir(departuresDir)
	return x
}

// run posts what this rank has to say, and reads what it has cause to. What fails
// is tried again by the next run. It reports whether the ledger may now take in the
// catalog.
func (x *exchange) run(ctx context.Context, cat *catalog.Catalog) (ready bool, err error) {
	l, g := x.ledger, x.notes.Group
	if g.World == 1 {
		return true, nil
	}
	// A commit shows that the ranks agree, so what was said before it is of no use.
	x.notes.SetDir(fmt.Sprintf("notes-%d", cat.LastCommit()))
	idle := idleInterval(g.World)
	a := l.agenda(cat, idle)
	// A slow upload is the usual reason for a stall, so that alone is looked into seldom.
	lookAround := a.stalled > 0 && time.Since(x.listened) >= min(a.stalled/2, 4*idle)
	var errs []error
	ready = true
	if lookAround {
		x.listened = time.Now()
		errs = append(errs, x.departures.Refresh(ctx))
	}
	if a.listen || lookAround {
		if err := x.notes.Refresh(ctx); err != nil {
			errs, ready = append(errs, err), !a.urgent
		}
	}
	for _, n := range a.notes {
		n.Leader = g.Rank == 0 && n.Count.First > 0
		errs = append(errs, x.notes.Post(ctx, n.name(), n))
	}
	if !a.listen && !lookAround {
		return ready, errors.Join(errs...)
	}
	l.update(func() { l.hear(x.notes.Notes, x.departures.Notes, g.Rank == 0) })
	if seq, isLast, known := l.confirmation(); known {
		x.confirmations.SetDir(confirmationsDir(seq))
		errs = append(errs, x.confirmations.Post(ctx, strconv.Itoa(g.Rank), isLast))
	}
	return ready, errors.Join(errs...)
}

// Leave tells the other ranks that this one will upload nothing more, so that they
// do not wait for it. The loops must have stopped.
func (d *Drainer) Leave(ctx context.Context) {
	l := d.Ledger
	l.mu.Lock()
	settled := l.cat.Floor.Seq
	own, over := departure{Rank: d.Group.Rank, Stored: settled, Held: settled}, l.fatal != nil
	for _, e := range l.open {
		if e.sent || e.state == held || e.state == writing {
			own.Held = e.ID.Seq
		}
		if e.stored && d.Group.Rank != 0 { // without rank 0 nothing commits
			own.Stored = e.ID.Seq
		}
	}
	l.mu.Unlock()
	if d.Group.World == 1 || over {
		return
	}
	name := fmt.Sprintf("%s/%d-%d", departuresDir, own.Stored, own.Held)
	_ = group.Post(ctx, d.Group, name, own) // or else a rank that waits for this one times out
}

// knowsOfRepeat reports whether a repeated call may be why the ranks' ids differ.
// That mends itself, and is no mistake of the caller's.
func (l *Ledger) knowsOfRepeat() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.heard {
		if c.Saves > 1 {
			return true
		}
	}
	return l.lastDoubtful != nil || slices.ContainsFunc(l.recent, func(s *series) bool { return s.Saves > 1 })
}
