// Package drain moves one rank's saves from the spool to a commit.
//
// The Ledger knows what has become of each save. Around it run the loops of a
// Drainer: one follows the catalog, one uploads, and on rank 0 one commits.
// Every rank works on the same save, the lowest above the floor, and starts on
// the next only when that one is settled, so a fast rank cannot run away from
// a slow one and leave no save whole.
package drain

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/wait"
)

// Save is what a caller says of a save.
type Save struct {
	ID        format.ID
	Step      int64
	LocalOnly bool
	Keep      bool // never dropped from a full spool
}

type state uint8

const (
	writing state = iota
	failed        // and may be tried again under the same id
	held          // in the spool, or the store
	lost          // on this rank, so it can never be whole
)

type entry struct {
	Save
	state   state
	ordinal uint64 // among the saves that are not local-only, from 1
	size    int64
	stored  bool
}

// Ledger is one rank's record of its saves. It is safe for concurrent use.
type Ledger struct {
	term    catalog.Term
	log     *slog.Logger
	changed wait.Signal

	mu        sync.Mutex
	cat       *catalog.Catalog
	open      []*entry // unsettled, in order
	last      *entry
	lastBound *entry // the last that is bound for the store
	committed map[int64]bool
	skips     int         // how often the floor has risen since the last commit
	files     []format.ID // this rank's shards in the spool, in order
	rush      rush
	fatal     error
	refusal   catalog.Refusal // the last that the caller was told of
	waiting   time.Time       // since when a save has wanted a commit
	troubles  [tasks]trouble
	stats     Stats
}

// NewLedger starts the record of a generation that has just begun to run.
// Inherited are this rank's shards that are in the spool already.
func NewLedger(cat *catalog.Catalog, inherited []format.ID, log *slog.Logger) *Ledger {
	return &Ledger{term: cat.Term(), log: log, cat: cat, files: inherited, committed: map[int64]bool{}}
}

// Changed returns a channel that is closed at the next change.
func (l *Ledger) Changed() <-chan struct{} { return l.changed.Next() }

// update changes the ledger, and wakes whoever waits on it.
func (l *Ledger) update(change func()) {
	l.mu.Lock()
	change()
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

// Begin gives a save its id. The id counts calls, so it is the same on every
// rank; but after a failure the same step is a retry, and keeps its id.
func (l *Ledger) Begin(s Save) format.ID {
	l.update(func() {
		if l.last != nil && l.last.state == failed && l.last.Step == s.Step && l.last.LocalOnly == s.LocalOnly {
			l.last.state, s.ID = writing, l.last.ID
			return
		}
		l.giveUp()
		s.ID = format.ID{Generation: l.term.Generation, Seq: 1}
		if l.last != nil {
			s.ID.Seq = l.last.ID.Seq + 1
		}
		l.last = &entry{Save: s}
		if !s.LocalOnly {
			l.last.ordinal = 1
			if l.lastBound != nil {
				l.last.ordinal += l.lastBound.ordinal
			}
			l.lastBound = l.last
			if l.waiting.IsZero() {
				l.waiting = time.Now()
			}
		}
		// A lost local-only save holds nobody up.
		l.open = append(slices.DeleteFunc(l.open, func(e *entry) bool { return e.LocalOnly && e.state == lost }), l.last)
		l.settle()
	})
	return s.ID
}

// Finish records how the writing of the last save ended. It went to the spool
// unless stored says that it went straight to the store.
func (l *Ledger) Finish(size int64, stored bool, err error) {
	l.update(func() {
		l.setTrouble(saving, err)
		e := l.last
		if err != nil {
			e.state = failed
			return
		}
		e.state, e.size, e.stored = held, size, stored
		if !stored {
			l.files = append(l.files, e.ID)
		}
		l.stats.Saves, l.stats.LocalStep, l.stats.Bytes = l.stats.Saves+1, e.Step, l.stats.Bytes+size
	})
}

// GiveUp says that a failed save will not be tried again, so that the other
// ranks need not wait for it.
func (l *Ledger) GiveUp() { l.update(l.giveUp) }

func (l *Ledger) giveUp() {
	if l.last != nil && l.last.state == failed {
		l.last.state = lost
	}
}

// observe takes in a catalog that is no older than the last.
func (l *Ledger) observe(cat *catalog.Catalog) {
	if cat.Run != l.term.Run {
		l.fatal = cat.Check(l.term)
		return
	}
	if cat.Floor != l.cat.Floor {
		l.skips++
	}
	l.cat = cat
	if err := cat.Check(l.term); err != nil {
		l.fatal = err
	} else if cat.Phase == catalog.Closed {
		l.fatal = fmt.Errorf("%w: rank 0 has closed the job, so nothing more can commit", fault.ErrPeer)
	}
	l.settle()
}

func (l *Ledger) settle() {
	for len(l.open) > 0 && l.cat.Settled(l.open[0].ID) {
		e := l.open[0]
		l.open = l.open[1:]
		switch {
		case l.cat.Committed(e.ID):
			l.committed[e.ID.Seq] = true
			l.stats.Commits, l.stats.CommittedStep = l.stats.Commits+1, e.Step
			l.waiting, l.skips = time.Time{}, 0
			l.log.Info("checkpoint committed", "id", e.ID, "step", e.Step)
		case !e.LocalOnly:
			l.stats.Skipped++
			l.log.Warn("save was skipped", "id", e.ID, "step", e.Step)
		}
	}
	if l.waiting.IsZero() && slices.ContainsFunc(l.open, func(e *entry) bool { return !e.LocalOnly }) {
		l.waiting = time.Now()
	}
}

func (l *Ledger) find(id format.ID) *entry {
	if i := slices.IndexFunc(l.open, func(e *entry) bool { return e.ID == id }); i >= 0 {
		return l.open[i]
	}
	return nil
}

// next returns the save that should settle next, which is the same on every
// rank that has got as far, or nil.
func (l *Ledger) next() *entry { return l.first(func(*entry) bool { return true }) }

// inFlight returns the save that this rank uploads and then waits for, or nil.
func (l *Ledger) inFlight() *entry { return l.first(func(e *entry) bool { return e.state != lost }) }

func (l *Ledger) first(eligible func(*entry) bool) *entry {
	if e := l.find(l.rush.id); e != nil && time.Now().Before(l.rush.until) && eligible(e) {
		return e
	}
	for _, e := range l.open {
		if !e.LocalOnly && eligible(e) {
			return e
		}
	}
	return nil
}

// lostThrough returns the end of the run of lost saves that starts at from.
func (l *Ledger) lostThrough(from *entry) format.ID {
	through := from.ID
	for _, e := range l.open {
		if e.ID.After(from.ID) && !e.LocalOnly {
			if e.state != lost {
				break
			}
			through = e.ID
		}
	}
	return through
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
