// Package drain moves one rank's saves from the spool to a commit.
//
// The Ledger knows what has become of each save. Around it run the loops of a
// Drainer: one follows the catalog, one uploads, and on rank 0 one commits.
// Every rank works on the same save, the first of [order.Queue], and starts on
// the next only when that one is settled, so a fast rank cannot run away from
// a slow one and leave no save whole.
package drain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

type state uint8

const (
	writing state = iota
	failed        // and may be tried again under the same id
	held          // in the spool, or the store
	lost          // on this rank, so it can never be whole
)

// entry is this rank's part in one save.
type entry struct {
	order.Save
	series *series // nil for an id that only other ranks have used
	// file is the id under which the shard was written. The save's own is higher if
	// this rank has since learned that the others had counted further.
	file format.ID
	pin  string

	given  bool // the caller has been given its present id
	varied bool // it has been tried with states that may differ

	state  state
	why    error // it failed or was lost
	size   int64
	sent   bool      // an upload has begun, so the store may have the shard
	stored bool      // the store has it
	since  time.Time // when it was stored or lost

	unreadable time.Time // since when its file could not be read
}

func (e *entry) lose(why error) { e.state, e.why, e.since = lost, why, time.Now() }

// Ledger is one rank's record of its saves. It is safe for concurrent use.
type Ledger struct {
	term    catalog.Term
	spooled bool // saves are written to a spool, and not straight to the store
	log     *slog.Logger
	changed wait.Signal

	mu        sync.Mutex
	cat       *catalog.Catalog
	open      []*entry // that may yet commit, in order
	queue     []*entry // those of open that are to commit, in their order
	last      *entry   // the last call's
	lastBound *entry   // the last that is bound for the store
	madeLocal bool     // some call has been local-only
	counting
	stopping

	committed   map[int64]bool
	reasons     map[int64]error // why recent saves did not commit
	skips       int             // how often saves have been abandoned since the last commit
	left        []departure     // of the ranks that have closed; the one that held least is first
	waiters     int             // calls to Wait
	fatal       error
	refusal     catalog.Refusal // the last that the caller was told of
	waiting     time.Time       // since when a save has wanted a commit
	toldOfStall bool            // the caller has been, since the last commit
	troubles    [tasks]trouble
	stats       Stats
}

// NewLedger starts the record of a generation that has just begun to run.
func NewLedger(cat *catalog.Catalog, spooled bool, log *slog.Logger) *Ledger {
	return &Ledger{
		term: cat.Term(), spooled: spooled, log: log, cat: cat, committed: map[int64]bool{}, reasons: map[int64]error{},
		counting: counting{heard: map[seriesKey]count{}, shared: map[seriesKey]int64{}, moved: map[int64]int64{}},
	}
}

// Changed returns a channel that is closed at the next change.
func (l *Ledger) Changed() <-chan struct{} { return l.changed.Next() }

// update changes the ledger, and wakes whoever waits on it.
func (l *Ledger) update(change func()) {
	l.mu.Lock()
	change()
	l.settle()
	l.queue = l.entries(order.Queue(saves(l.open), l.target()))
	l.mu.Unlock()
	l.changed.Notify()
}

// await returns once ready, which runs under the lock, is true. Ready is asked
// at each change and at least once a second, since it may look at the clock.
func (l *Ledger) await(ctx context.Context, ready func() bool) error {
	for {
		changed := l.changed.Next()
		l.mu.Lock()
		done := ready()
		l.mu.Unlock()
		if done {
			return nil
		}
		if err := wait.For(ctx, changed, time.Second); err != nil {
			return err
		}
	}
}

func (l *Ledger) id(seq int64) format.ID { return format.ID{Generation: l.term.Generation, Seq: seq} }

func (l *Ledger) search(id format.ID) (int, bool) {
	return slices.BinarySearchFunc(l.open, id, func(e *entry, id format.ID) int { return e.ID.Compare(id) })
}

func (l *Ledger) find(id format.ID) *entry {
	if i, ok := l.search(id); ok {
		return l.open[i]
	}
	return nil
}

// insert adds an entry, in place of any other of its id.
func (l *Ledger) insert(e *entry) {
	i, taken := l.search(e.ID)
	if taken {
		l.open[i] = e
	} else {
		l.open = slices.Insert(l.open, i, e)
	}
	if e.series != nil && !e.LocalOnly && (l.lastBound == nil || e.ID.After(l.lastBound.ID)) {
		l.lastBound = e
	}
}

func saves(entries []*entry) []order.Save {
	list := make([]order.Save, len(entries))
	for i, e := range entries {
		list[i] = e.Save
	}
	return list
}

// entries is the inverse of saves, for those that are open.
func (l *Ledger) entries(list []order.Save) []*entry {
	entries := make([]*entry, len(list))
	for i, s := range list {
		entries[i] = l.find(s.ID)
	}
	return entries
}

// held returns the open saves whose shards this rank has.
func (l *Ledger) held() []*entry {
	return slices.DeleteFunc(slices.Clone(l.open), func(e *entry) bool { return e.state != held })
}

// observe takes in a catalog that is no older than the last.
func (l *Ledger) observe(cat *catalog.Catalog) {
	l.fatal = cat.Check(l.term)
	if !cat.DescendsFrom(l.term) { // its ids are another line's
		return
	}
	if progress(cat) != progress(l.cat) {
		l.skips++
	}
	l.cat = cat
	if l.fatal == nil && cat.Phase == catalog.Closed {
		l.fatal = fmt.Errorf("%w: rank 0 has closed the job, so nothing more can commit", fault.ErrPeer)
	}
}

// progress changes whenever a save commits or is abandoned.
func progress(cat *catalog.Catalog) string {
	return fmt.Sprintf("%d-%d-%d", cat.Floor.Seq, cat.Skip.Through.Seq, len(cat.Skip.Spared))
}

// settle takes the saves that can no longer commit off the open list.
func (l *Ledger) settle() {
	open := l.open[:0]
	for _, e := range l.open {
		switch {
		case l.cat.Pending(e.ID):
			open = append(open, e)
		case e.series == nil:
		case l.cat.Committed(e.ID):
			l.noteCommit(e)
		default:
			l.noteSkip(e)
		}
	}
	clear(l.open[len(open):])
	l.open = open
	if l.waiting.IsZero() && slices.ContainsFunc(l.open, func(e *entry) bool { return e.series != nil && !e.LocalOnly }) {
		l.waiting = time.Now()
	}
}

func (l *Ledger) noteCommit(e *entry) {
	l.committed[e.ID.Seq] = true
	l.stats.Commits, l.stats.CommittedStep = l.stats.Commits+1, e.series.Step
	l.waiting, l.skips, l.toldOfStall = time.Time{}, 0, false
	l.forgetBefore(e.series)
	l.log.Info("checkpoint committed", "id", e.ID, "step", e.series.Step)
	if row := l.cat.Row(e.ID); row != nil {
		l.noteReplicas(strings.Join(row.DifferingReplicas, ", "))
	}
}

func (l *Ledger) noteReplicas(differing string) {
	if differing != "" && differing != l.stats.DifferingReplicas {
		l.log.Warn("tensors that are saved as replicated differ between ranks; save them with shard.PerRank", "names", differing)
	}
	l.stats.DifferingReplicas = differing
}

func (l *Ledger) noteSkip(e *entry) {
	if e.LocalOnly {
		return
	}
	why := errors.New("a later save went ahead of it")
	if e.why != nil {
		why = e.why
	} else if skip := l.cat.Skip; skip.Why != nil && !e.ID.After(skip.Through) {
		why = skip.Why
	}
	const remembered = 1024
	l.reasons[e.ID.Seq] = why
	delete(l.reasons, e.ID.Seq-remembered)
	l.stats.Skipped++
	l.stats.LastLoss = fmt.Sprintf("save %s of step %d: %s", e.ID, e.series.Step, fault.ShortText(why))
	l.log.Warn("save was skipped", "id", e.ID, "step", e.series.Step, "because", why)
}

// next returns the save that should settle next, which is the same on every
// rank that has got as far, or nil.
func (l *Ledger) next() *entry {
	if len(l.queue) == 0 {
		return nil
	}
	return l.queue[0]
}

// inFlight returns the save that this rank uploads and then waits for, or nil.
func (l *Ledger) inFlight() *entry {
	if i := slices.IndexFunc(l.queue, func(e *entry) bool { return e.state != lost }); i >= 0 {
		return l.queue[i]
	}
	return nil
}

// Base returns the catalog that a save may borrow from. It is nil while an
// earlier save may yet commit, which could retire the latest checkpoint.
func (l *Ledger) Base(id format.ID) *catalog.Catalog {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.open, func(e *entry) bool { return id.After(e.ID) && !e.LocalOnly && e.state != lost }) {
		return nil
	}
	return l.cat
}

// Catalog returns the newest catalog seen. Do not change it.
func (l *Ledger) Catalog() *catalog.Catalog {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cat
}

// Err says why this job can commit nothing more, if that is so.
func (l *Ledger) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}
