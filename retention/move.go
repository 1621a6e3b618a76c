package retention

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// rehydratedStay leaves time to use a checkpoint that was just brought back.
const rehydratedStay = 7 * day

// move sends r to the coldest tier that is due and allowed, and explains each
// colder one that is due and not allowed.
func (pl *plan) move(r *row) {
	var due []Move
	for _, m := range pl.Moves {
		old := m.After > 0 && r.age(pl.now) >= m.After
		idle := m.Idle > 0 && r.idle(pl.now) >= m.Idle
		if r.good() && (old || idle) && m.To.depth() > r.Class.depth() {
			due = append(due, m)
		}
	}
	if len(due) == 0 {
		return
	}

	stay := r.stay(pl.now)
	if left := r.Class.minimum() - stay; left > 0 {
		r.note(fmt.Sprintf("stays in %s for the %s left of its billed minimum", r.Class, days(left)))
		return
	}
	if left := rehydratedStay - stay; left > 0 && r.Moved.After(r.Modified) {
		r.note(fmt.Sprintf("rehydrated, so it stays hot for %s more", days(left)))
		return
	}

	slices.SortStableFunc(due, func(a, b Move) int { return cmp.Compare(b.To.depth(), a.To.depth()) })
	for _, m := range slices.CompactFunc(due, func(a, b Move) bool { return a.To == b.To }) {
		switch {
		case m.To == Archive && r.worth == worthProtected:
			r.note("not moved to archive: it must stay restorable")
		case r.lifeIn(m.To) < m.To.minimum():
			r.note(fmt.Sprintf("not moved to %s: due for removal within the billed minimum of %s", m.To, span(m.To.minimum())))
		default:
			r.MoveTo = m.To
			r.note(m.describe())
			return
		}
	}
}

// lifeIn returns how much longer the rules are expected to keep r if it moves to c.
func (r *row) lifeIn(c Class) time.Duration {
	if c == Archive {
		return r.life
	}
	return max(r.life, r.standIn)
}
