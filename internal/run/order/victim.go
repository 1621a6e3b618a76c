package order

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
)

// Backlog is a rank's part of a spool that has reached its budget.
type Backlog struct {
	Saves     []Save    // that are in the spool
	InFlight  format.ID // the one that is being uploaded or committed
	LastBound format.ID // the job's last save that is not local-only; it may be the one to be written
	HasCache  bool      // the spool also holds the latest checkpoint
	Skips     int       // how often saves have been abandoned since the last commit
}

// Victim chooses what gives way to one more save. That is the cache if the id is
// zero. It reports false if everything must be kept.
func (b Backlog) Victim() (format.ID, bool) {
	if len(b.Saves) == 0 {
		return format.ID{}, b.HasCache
	}
	// The newest is what salvage would want if the next save were cut short.
	older, newest := b.Saves[:len(b.Saves)-1], b.Saves[len(b.Saves)-1]
	mustStay := func(s Save) bool { return s.Keep || s.ID == b.InFlight }
	waiting := slices.DeleteFunc(slices.Clone(older), mustStay)
	if i := slices.IndexFunc(waiting, func(s Save) bool { return s.LocalOnly }); i >= 0 {
		return waiting[i].ID, true
	}
	if b.HasCache || len(waiting) == 0 {
		return format.ID{}, b.HasCache
	}
	switch only := len(waiting) == 1 && !mustStay(newest); {
	case only && waiting[0].ID == b.LastBound:
		// Close will wait for it, and one local-only save is replacing another.
		return newest.ID, true
	case only && b.Skips >= 2 && newest.ID != b.LastBound:
		// With no choice of what to drop, ranks that hear of the floor at different
		// moments can each drop the other's next save, for ever.
		waiting = append(waiting, newest)
	}
	return slices.MinFunc(waiting, func(x, y Save) int { return cmp.Compare(b.worth(x), b.worth(y)) }).ID, true
}

// worth ranks the saves that may be dropped. It is the same on every rank, so
// ranks that drop at different moments still keep the same saves.
func (b Backlog) worth(s Save) int {
	switch {
	case s.LocalOnly:
		return -1
	case s.ID == b.LastBound:
		return math.MaxInt
	}
	return bits.TrailingZeros64(s.Ordinal)
}
