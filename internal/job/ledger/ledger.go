// Package ledger records what has become of each of one rank's saves, and decides
// what the rank should do next: which save to upload, which to drop from a full
// spool, and what to tell a caller who waits.
//
// A Ledger is a plain value. It has no lock, reads no clock and does no I/O. Package
// drain tells it what has happened, and carries out what it answers. The tables in
// testdata show it at work.
//
// Every rank works on the same save, the first of [order.Queue], and starts on the
// next only when that one has committed or is known to be lost. If ranks went ahead by
// themselves, a fast one could leave a slow one behind, and no save would be whole.
package ledger

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Config describes the rank that keeps a ledger.
type Config struct {
	Rank, World int
	// NoSpool says that Save writes straight to the store. A shard is then stored as
	// soon as it is written, and cannot be uploaded again under another id.
	NoSpool bool
	// CommitTimeout is how long saves may wait without any commit before the job is
	// stalled. A negative one never runs out.
	CommitTimeout time.Duration
	// Resumed is the last job's newest save, if it is being committed in the background.
	Resumed format.ID
	// Peers says that the job has asked for copies of its saves on other nodes.
	Peers bool
}

// Ledger is one rank's record of its saves in one generation.
type Ledger struct {
	cfg   Config
	term  catalog.Term
	now   time.Time
	cat   *catalog.Catalog // the newest that has been seen
	fatal error            // why the job can commit nothing more

	open         []*entry // the saves that may yet commit, in the order of their ids
	last         *entry   // the save of the last call
	lastForStore *entry   // the last save that is not local-only
	madeLocal    bool     // whether any call has been local-only

	committed map[int64]bool  // the numbers of this rank's saves that committed
	reasons   map[int64]error // why recent saves did not
	skips     int             // how often saves have been abandoned since the last commit

	numbering
	hearing
	sending
	stopping
	resuming
	protecting
	reporting
}

// state is how far this rank has come with its shard of a save.
type state uint8

const (
	writing state = iota
	failed        // The write failed, and a repeated call may try again under the same id.
	held          // The shard is whole, in the spool or in the store.
	lost          // This rank will never supply the shard.
)

// entry is this rank's part in one save.
type entry struct {
	order.Save
	yields bool    // as in Call
	series *series // nil for an id that only other ranks have used
	// file is the id under which the shard was written. The save's own id is higher if
	// this rank has since learned that the others had counted further.
	file format.ID
	pin  string
	call int64 // the shard's place in its series, or 0 if that is not known

	given  bool // The caller has been given the save's present id.
	copied bool // The save has been protected, so a peer has had a copy of the shard.
	varied bool // The save has been tried with states that may differ.

	state  state
	why    error // why it failed or was lost
	size   int64
	sent   bool      // An upload has begun, so the store may have the shard.
	stored bool      // The store is known to have the shard.
	since  time.Time // when the shard was written, stored or lost

	unreadableSince time.Time
}

// New starts the record of a generation that has just begun to run.
func New(cfg Config, cat *catalog.Catalog) *Ledger {
	return &Ledger{
		cfg: cfg, term: cat.Term(), cat: cat, committed: map[int64]bool{}, reasons: map[int64]error{},
		numbering: numbering{heard: map[seriesKey]count{}, shared: map[seriesKey]int64{}, moved: map[int64]int64{}},
	}
}

// Catalog returns the newest catalog that has been seen. Do not change it.
func (l *Ledger) Catalog() *catalog.Catalog { return l.cat }

// Generation returns the job's.
func (l *Ledger) Generation() int64 { return l.term.Generation }

// Err says why the job can commit nothing more, or is nil while it can.
func (l *Ledger) Err() error { return l.fatal }

// Observe takes in a catalog that is no older than the last. This is how a rank
// learns of commits, of abandoned saves and of a fence.
func (l *Ledger) Observe(cat *catalog.Catalog) {
	if l.fatal != nil {
		return
	}
	l.fatal = cat.Check(l.term)
	if !cat.DescendsFrom(l.term) { // Its ids name the saves of some other launch.
		return
	}
	if Progress(cat) != Progress(l.cat) {
		l.skips++
	}
	before := l.cat
	l.cat = cat
	l.observeSalvage(before)
	if l.fatal == nil && cat.Phase == catalog.Closed {
		l.fatal = fmt.Errorf("%w: rank 0 has closed the job, so nothing more can commit", fault.ErrPeer)
	}
	l.retire()
}

// Progress returns a name that changes whenever a save commits or is abandoned.
func Progress(cat *catalog.Catalog) string {
	return fmt.Sprintf("%d-%d-%d", cat.Floor.Seq, cat.Skip.Through.Seq, len(cat.Skip.Spared))
}

// retire takes the saves that are no longer pending off the open list, and records
// how each ended. It follows every change to the catalog or to the saves' ids.
func (l *Ledger) retire() {
	var open []*entry
	for _, e := range l.open {
		switch {
		case l.cat.Pending(e.ID):
			open = append(open, e)
		case e.series == nil:
		case l.isIDTaken(e):
			e.why = errIDTaken
			l.noteSkip(e)
		case l.cat.Committed(e.ID):
			l.noteCommit(e)
		case !e.LocalOnly:
			l.noteSkip(e)
		}
	}
	l.open = open
	if l.waitingSince.IsZero() && (l.cat.Salvaging() || slices.ContainsFunc(open, (*entry).forStore)) {
		l.waitingSince = l.now
	}
}

func (l *Ledger) noteCommit(e *entry) {
	l.committed[e.ID.Seq], l.latest = true, e
	l.stats.Commits++
	l.stats.CommittedStep = e.series.Step
	l.waitingSince, l.skips, l.toldOfStall = time.Time{}, 0, false
	l.forgetBefore(e.series)
	l.log(slog.LevelInfo, "checkpoint committed", "id", e.ID, "step", e.series.Step)
	if row := l.cat.Row(e.ID); row != nil {
		differing := strings.Join(row.DifferingReplicas, ", ")
		if differing != "" && differing != l.stats.DifferingReplicas {
			l.log(slog.LevelWarn, "tensors that are saved as replicated differ between ranks; save them with shard.PerRank", "names", differing)
		}
		l.stats.DifferingReplicas = differing
	}
}

func (l *Ledger) noteSkip(e *entry) {
	why := errors.New("a later save went ahead of it")
	if e.why != nil {
		why = e.why
	} else if skip := l.cat.Skip; skip.Why != nil && !e.ID.After(skip.Through) {
		why = skip.Why
	} else if errors.Is(l.fatal, fault.ErrFenced) {
		why = errors.New("a later launch replaced this job")
	}
	const remembered = 1024
	l.reasons[e.ID.Seq] = why
	delete(l.reasons, e.ID.Seq-remembered)
	l.stats.Skipped++
	l.stats.LastLoss = fmt.Sprintf("save %s of step %d: %s", e.ID, e.series.Step, fault.ShortText(why))
	l.log(slog.LevelWarn, "save was skipped", "id", e.ID, "step", e.series.Step, "because", why)
}

func (l *Ledger) lose(e *entry, why error) { e.state, e.why, e.since = lost, why, l.now }

// forStore reports whether this rank made the save, and not as a local-only one.
func (e *entry) forStore() bool { return e.series != nil && !e.LocalOnly }

func (l *Ledger) id(seq int64) format.ID { return format.ID{Generation: l.term.Generation, Seq: seq} }

func (l *Ledger) search(id format.ID) (int, bool) {
	return slices.BinarySearchFunc(l.open, id, func(e *entry, id format.ID) int { return e.ID.Compare(id) })
}

// find returns an open save, or nil.
func (l *Ledger) find(id format.ID) *entry {
	if i, ok := l.search(id); ok {
		return l.open[i]
	}
	return nil
}

// insert adds an entry, in place of any other of its id.
func (l *Ledger) insert(e *entry) {
	if i, taken := l.search(e.ID); taken {
		l.open[i] = e
	} else {
		l.open = slices.Insert(l.open, i, e)
	}
	if e.forStore() && (l.lastForStore == nil || e.ID.After(l.lastForStore.ID)) {
		l.lastForStore = e
	}
}

// held returns the open saves whose shards this rank has.
func (l *Ledger) held() []*entry {
	return slices.DeleteFunc(slices.Clone(l.open), func(e *entry) bool { return e.state != held })
}

// queue returns the open saves that are to commit, in the order in which they will.
// It is empty while the last job's saves are ahead of them.
func (l *Ledger) queue() []*entry {
	if l.cat.Salvaging() {
		return nil
	}
	return l.entries(order.Queue(saves(l.open), l.target()))
}

// head returns the save that is to commit next, or nil. It is the same save on every
// rank that has got as far.
func (l *Ledger) head() *entry { return first(l.queue(), func(*entry) bool { return true }) }

// inFlight returns the save that this rank uploads and then waits for, or nil.
func (l *Ledger) inFlight() *entry {
	return first(l.queue(), func(e *entry) bool { return e.state != lost })
}

func first(entries []*entry, match func(*entry) bool) *entry {
	if i := slices.IndexFunc(entries, match); i >= 0 {
		return entries[i]
	}
	return nil
}

// saves converts entries for package order, and [Ledger.entries] converts them back.
func saves(entries []*entry) []order.Save {
	list := make([]order.Save, len(entries))
	for i, e := range entries {
		list[i] = e.Save
	}
	return list
}

func (l *Ledger) entries(list []order.Save) []*entry {
	entries := make([]*entry, len(list))
	for i, s := range list {
		entries[i] = l.find(s.ID)
	}
	return entries
}
