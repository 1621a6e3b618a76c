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
	// Saves are the pending saves that have a shard in the spool.
	Saves []Save
	// InFlight is the save that is being uploaded or committed.
	InFlight format.ID
	// LastForStore is the job's last save that is bound for the store, and so is not
	// local-only. It may be the save for which room is being made.
	LastForStore format.ID
	// HasLatest says that the spool also holds a shard of the latest checkpoint.
	HasLatest bool
	// Skips counts the times that saves have been abandoned since the last commit.
	Skips int
}

// Victim chooses what to drop in order to make room for one more save. A zero id means the
// shard of the latest checkpoint. It reports false if nothing may be dropped.
//
// A save that must commit, or is in flight, is never dropped. Neither is the newest, which
// a salvage would want if the next save were cut short, except in the two cases below. Of
// the rest, the oldest local-only save goes first, then that shard, and then the save that
// is worth least.
func (b Backlog) Victim() (format.ID, bool) {
	if len(b.Saves) == 0 {
		return format.ID{}, b.HasLatest
	}
	older, newest := b.Saves[:len(b.Saves)-1], b.Saves[len(b.Saves)-1]
	mustStay := func(s Save) bool { return s.MustCommit || s.ID == b.InFlight }
	candidates := slices.DeleteFunc(slices.Clone(older), mustStay)
	if i := slices.IndexFunc(candidates, func(s Save) bool { return s.LocalOnly }); i >= 0 {
		return candidates[i].ID, true
	}
	if b.HasLatest || len(candidates) == 0 {
		return format.ID{}, b.HasLatest
	}

	// With a single candidate, to spare the newest save is to have no choice at all.
	noChoice := len(candidates) == 1 && !mustStay(newest)
	switch {
	case noChoice && candidates[0].ID == b.LastForStore:
		// Close will wait for the candidate to commit. The newest save and the one to be
		// written are both local-only, so the one simply replaces the other.
		return newest.ID, true
	case noChoice && b.Skips >= 2 && newest.ID != b.LastForStore:
		// The ranks hear that the floor has risen at different moments, so they can have
		// different saves in flight. With no choice, each may have to drop just the save
		// that another uploads next. That save is then abandoned, and the same can happen
		// to every later one. One abandonment is normal for a full spool, but two with no
		// commit between them suggest this cycle. Making the newest save a candidate too
		// breaks it, because the ranks then choose by worth, on which they agree.
		candidates = append(candidates, newest)
	}
	return slices.MinFunc(candidates, func(x, y Save) int { return cmp.Compare(b.worth(x), b.worth(y)) }).ID, true
}

// worth orders the saves that may be dropped. Most are worth the number of trailing zero
// bits in their ordinal, so odd ones go first, then odd multiples of two, and so on. That is
// the same on every rank, so ranks that drop at different moments still keep the same saves.
func (b Backlog) worth(s Save) int {
	switch {
	case s.LocalOnly:
		return -1
	case s.ID == b.LastForStore:
		return math.MaxInt
	}
	return bits.TrailingZeros64(s.Ordinal)
}
