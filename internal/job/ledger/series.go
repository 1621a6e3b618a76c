package ledger

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// Ranks give their saves equal ids by counting calls. A rank whose Save has failed
// may call it again alone, and that call must not count; but all the ranks may be
// calling it again together, and then it must. The rank cannot tell which.
//
// So it leaves the call out of its count, and uses the last id again, if that id is still
// pending. If the other ranks did count the call, they say so in a note, and this rank catches
// up by moving its later saves to higher ids. Safety depends on none of this: each shard's
// stamp says which call it is of, and the commit compares the stamps.

// seriesKey names a series in the same way on every rank, however each has counted.
// A later series has a higher key.
type seriesKey struct {
	Pass int64 `json:"pass"` // as in format.Stamp
	Step int64 `json:"step"`
}

func (k seriesKey) compare(other seriesKey) int {
	return cmp.Or(cmp.Compare(k.Pass, other.Pass), cmp.Compare(k.Step, other.Step))
}

// count is how one rank has numbered a series.
type count struct {
	seriesKey
	First   int64  `json:"first"`   // the number of its first save
	Saves   int64  `json:"saves"`   // so far
	Ordinal uint64 `json:"ordinal"` // of the last save before it that was not local-only
}

// end returns the number of the series' last save.
func (c count) end() int64 { return c.First + c.Saves - 1 }

// series is consecutive calls to Save for one step. Nearly every series has one call.
type series struct {
	count
	calls       int64
	doubtful    bool   // One of the calls may have been this rank's alone.
	overcounted bool   // One such call has been given an id of its own.
	ended       bool   // The rank has gone on to another step, or to Close or Restore.
	last        *entry // the save that has the last call's shard
}

// numbering is the part of the ledger that gives saves their ids.
type numbering struct {
	pass         int64               // as in format.Stamp
	ordinal      uint64              // of the last save that is not local-only, as in order.Save
	recent       []*series           // from the series of the last commit on
	lastDoubtful *series             // nil once a later series has committed
	heard        map[seriesKey]count // the highest count that any rank has told of
	shared       map[seriesKey]int64 // the most saves that some other rank is known to have made
	moved        map[int64]int64     // from the number that the caller was given to the present one
}

var errRenumbered = errors.New("this rank had given it another id than the other ranks")

func (l *Ledger) current() *series {
	if len(l.recent) == 0 {
		return nil
	}
	return l.recent[len(l.recent)-1]
}

// lastSeq returns the highest number that this rank has given out or passed over.
func (l *Ledger) lastSeq() int64 {
	if s := l.current(); s != nil {
		return s.end()
	}
	return 0
}

// seriesOf returns the series to which a call belongs, and starts it if need be.
func (l *Ledger) seriesOf(step int64) *series {
	if s := l.current(); s != nil {
		if s.seriesKey == (seriesKey{l.pass, step}) && !s.ended {
			return s
		}
		if s.Pass == l.pass && step <= s.Step {
			l.pass++
		}
		l.EndSeries()
	}
	s := &series{count: count{seriesKey: seriesKey{l.pass, step}, First: l.lastSeq() + 1, Ordinal: l.ordinal}}
	const remembered = 1024 // Catching up on a later series makes up for a forgotten one.
	l.recent = append(l.recent[max(len(l.recent)-remembered+1, 0):], s)
	l.catchUp()
	return s
}

// EndSeries records that no later call repeats an earlier one.
func (l *Ledger) EndSeries() {
	if s := l.current(); s != nil {
		s.ended = true
	}
	l.giveUp()
	l.catchUp()
	l.retire()
}

// CountRestore starts a new pass. Every call to Restore must be counted, whatever becomes
// of it, or the ranks would have different keys for one series.
func (l *Ledger) CountRestore() { l.pass++ }

// HasUncountedCall reports whether this rank has left one of its last calls out of
// its count, which the other ranks may have in theirs.
func (l *Ledger) HasUncountedCall() bool {
	s := l.current()
	return s != nil && s.calls > s.Saves
}

// KnowsOfRepeat reports whether a repeated call may be why the ranks' ids differ. That
// mends itself, and is no mistake of the caller's.
func (l *Ledger) KnowsOfRepeat() bool {
	for _, c := range l.heard {
		if c.Saves > 1 {
			return true
		}
	}
	return l.lastDoubtful != nil || slices.ContainsFunc(l.recent, func(s *series) bool { return s.Saves > 1 })
}

// forgetBefore drops the series that came before one that has committed. All
// ranks had numbered that one alike.
func (l *Ledger) forgetBefore(committed *series) {
	older := func(k seriesKey) bool { return k.compare(committed.seriesKey) < 0 }
	l.recent = slices.DeleteFunc(l.recent, func(s *series) bool { return older(s.seriesKey) })
	maps.DeleteFunc(l.heard, func(k seriesKey, _ count) bool { return older(k) })
	maps.DeleteFunc(l.shared, func(k seriesKey, _ int64) bool { return older(k) })
	if l.lastDoubtful != nil && older(l.lastDoubtful.seriesKey) {
		l.lastDoubtful = nil
	}
}
