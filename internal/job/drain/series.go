package drain

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/run/order"
)

// Ranks give their saves equal ids by counting calls. A rank whose Save has failed
// may call it again alone, and that call must not count; but all the ranks may be
// calling it again together, and then it must. The rank cannot tell which.
//
// So it does not count the call. The ranks that did say so, and it then catches
// up, by moving its later saves to higher ids. None of this is trusted for safety:
// each shard says which call it is of, and the commit compares those.

// seriesKey names a series on every rank, however each has counted. Keys rise.
type seriesKey struct {
	Pass int64 `json:"pass"` // as in format.Call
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

// series is consecutive calls to Save for one step. Nearly all have one call.
type series struct {
	count
	calls       int64
	doubtful    bool // one of the calls may have been this rank's alone
	overcounted bool // one such call has been given an id of its own
	ended       bool
	last        *entry // that has the last call's shard
}

// counting is the part of the ledger that numbers saves.
type counting struct {
	pass         int64
	ordinal      uint64
	recent       []*series           // from that of the last commit on
	lastDoubtful *series             // until a later one has committed
	heard        map[seriesKey]count // the highest that any rank has told of
	shared       map[seriesKey]int64 // the most saves that some other rank is known to have made
	moved        map[int64]int64     // from the number that the caller was given to the save's
	awaited      request             // the last save that some rank's Wait is held up by
	asked        request             // the last save whose ranks rank 0 has asked to confirm it
	// misnumbered says that rank 0 has found shards of different calls under one id.
	misnumbered bool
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
		l.endSeries()
	}
	s := &series{count: count{seriesKey: seriesKey{l.pass, step}, First: l.lastSeq() + 1, Ordinal: l.ordinal}}
	const remembered = 1024 // a later series heals what an older one would have
	l.recent = append(l.recent[max(len(l.recent)-remembered+1, 0):], s)
	l.catchUp()
	return s
}

func (l *Ledger) endSeries() {
	if s := l.current(); s != nil {
		s.ended = true
	}
	l.giveUp()
	l.catchUp()
}

// CountRestore says that the next call to Save repeats no earlier one. Every call to
// Restore must be counted, whatever becomes of it, or the ranks' passes would part.
func (l *Ledger) CountRestore() { l.update(func() { l.pass++ }) }

// HasUncountedCall reports whether this rank has left one of its last calls out of
// its count, which the other ranks may have in theirs.
func (l *Ledger) HasUncountedCall() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasUncountedCall()
}

func (l *Ledger) hasUncountedCall() bool {
	s := l.current()
	return s != nil && s.calls > s.Saves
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

// hearCount takes in how some rank has numbered a series.
func (l *Ledger) hearCount(c count) {
	known := l.heard[c.seriesKey]
	saves := max(known.Saves, c.Saves)
	if c.First > known.First {
		known = c
	}
	known.Saves = saves
	l.heard[c.seriesKey] = known
}

// catchUp raises this rank's numbers to the highest that it has heard of. They
// only rise, since a lower id may be settled already.
func (l *Ledger) catchUp() {
	if len(l.heard) == 0 {
		return
	}
	for i, s := range l.recent {
		heard := l.heard[s.seriesKey]
		if heard.First > s.First {
			l.shift(i, heard.First-s.First, heard.Ordinal-s.Ordinal)
		}
		// Until the series ends, this rank may yet make the calls that it lacks. It
		// does not hold up a rank that is waiting for them, if it may have made them.
		madeAll := s.ended || s.calls >= heard.Saves && l.awaited.overdue(s.end()+1)
		if heard.Saves > s.Saves && madeAll && s.last != nil {
			l.extend(i, heard.Saves)
		}
	}
}

// shift adds n to the numbers of the recent series from the ith on.
func (l *Ledger) shift(i int, n int64, ordinals uint64) {
	from := l.recent[i].First
	for _, s := range l.recent[i:] {
		s.First, s.Ordinal = s.First+n, s.Ordinal+ordinals
	}
	l.ordinal += ordinals
	for given, seq := range l.moved {
		if seq >= from && l.find(l.id(seq)) != nil {
			l.moved[given] += n
		}
	}
	for _, e := range l.open {
		if e.ID.Seq < from {
			continue
		}
		if e.given {
			l.moved[e.ID.Seq], e.given = e.ID.Seq+n, false
		}
		e.ID.Seq, e.Ordinal, e.sent, e.stored = e.ID.Seq+n, e.Ordinal+ordinals, false, false
		if e.state == held && !l.spooled { // the store has it under the old id
			e.lose(errRenumbered)
		}
	}
	l.fillGaps(from)
}

// extend lengthens the ith recent series to so many saves. The last of them is of
// every rank's last call, so this rank offers that call's shard for it too.
func (l *Ledger) extend(i int, saves int64) {
	s := l.recent[i]
	if s.last == l.last {
		l.giveUp()
	}
	last, from := s.last, s.end()+1
	added := saves - s.Saves
	if i+1 < len(l.recent) {
		added = max(s.First+saves-l.recent[i+1].First, 0)
	}
	ordinals := uint64(added)
	if last.LocalOnly {
		ordinals = 0
	}
	if i+1 == len(l.recent) {
		l.ordinal += ordinals
	} else if added > 0 {
		l.shift(i+1, added, ordinals)
	}
	s.Saves, s.overcounted = saves, s.overcounted || !s.ended
	if last.state == held && l.spooled {
		again := order.Save{ID: l.id(s.end()), LocalOnly: last.LocalOnly, Keep: last.Keep, Ordinal: last.Ordinal + ordinals}
		s.last = &entry{Save: again, series: s, file: last.file, state: held, size: last.size}
		l.insert(s.last)
	}
	l.fillGaps(from)
}

// fillGaps marks the numbers from one on that this rank has no save for, so that
// rank 0 is told not to wait for them. One lost entry at the end of a gap is enough,
// because the report of a loss reaches back to the last save that this rank holds.
func (l *Ledger) fillGaps(from int64) {
	ends := []int64{l.lastSeq()}
	for _, e := range l.open {
		ends = append(ends, e.ID.Seq-1)
	}
	for _, seq := range ends {
		if seq >= from && l.find(l.id(seq)) == nil {
			l.insertGap(seq)
		}
	}
}

func (l *Ledger) insertGap(seq int64) {
	gap := &entry{Save: order.Save{ID: l.id(seq)}}
	gap.lose(errors.New("the other ranks made a save that this rank did not"))
	l.insert(gap)
}

// vacate gives up a number that another rank is uploading, if this rank has given
// it to a local-only save of the same series, or has seen it skipped in a catalog that
// the first release has since rewritten. It would never upload that one.
func (l *Ledger) vacate(c count, seq int64) {
	i := slices.IndexFunc(l.recent, func(s *series) bool { return s.seriesKey == c.seriesKey && s.First == c.First })
	if e := l.find(l.id(seq)); i >= 0 && seq <= l.recent[i].end() && (e == nil || e.LocalOnly) {
		l.insertGap(seq)
	}
}
