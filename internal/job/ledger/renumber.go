package ledger

import (
	"errors"
	"slices"

	"github.com/cairnckpt/cairn/internal/run/order"
)

// This file moves a rank's saves to the ids that the other ranks have given them.
// series.go says how the ids come to differ.

var errIDTaken = errors.New("the other ranks had given its id to another step, which has committed")

// isIDTaken reports whether the checkpoint with a save's id is of another step. A drain beside
// the job can commit under the other ranks' ids before this rank has heard of them.
func (l *Ledger) isIDTaken(e *entry) bool {
	row := l.cat.Row(e.ID)
	return row != nil && row.Step != e.series.Step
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
		// Until the series ends, this rank may yet make the calls that it has not counted.
		// If it has made as many calls as the others, it keeps none of them waiting for more.
		madeAll := s.ended || s.calls >= heard.Saves && l.overdue(l.awaited, s.end()+1)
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
		e.ID.Seq += n
		e.Ordinal += ordinals
		e.sent, e.stored = false, false
		if e.state == held && l.cfg.NoSpool { // The only copy is stored under the old id.
			l.lose(e, errRenumbered)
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
	if last.state == held && !l.cfg.NoSpool {
		again := order.Save{ID: l.id(s.end()), LocalOnly: last.LocalOnly, MustCommit: last.MustCommit, Ordinal: last.Ordinal + ordinals}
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
	l.lose(gap, errors.New("the other ranks made a save that this rank did not"))
	l.insert(gap)
}

// vacate marks a number as lost if another rank is waiting for that save, and this rank
// would never upload it. This rank has then given the number to a local-only save of the
// same series, or has seen it abandoned in a catalog that the first release has since
// rewritten without that fact.
func (l *Ledger) vacate(c count, seq int64) {
	i := slices.IndexFunc(l.recent, func(s *series) bool { return s.seriesKey == c.seriesKey && s.First == c.First })
	if e := l.find(l.id(seq)); i >= 0 && seq <= l.recent[i].end() && (e == nil || e.LocalOnly) {
		l.insertGap(seq)
	}
}
