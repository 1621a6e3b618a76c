// Package order says which of a rank's pending saves goes to the store next, and which is
// dropped to make room in a full spool. It does no I/O and reads no clock, so ranks that
// hold the same saves get the same answers.
//
// One fact drives all of it: a commit abandons every older save that is still pending. So a
// save that is pinned or a milestone has to commit before any later one does.
package order

import (
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
)

// Save is a save that has not committed. Lists of them are oldest first.
type Save struct {
	ID         format.ID
	LocalOnly  bool   // it stays in the spool unless it is a target or is salvaged
	MustCommit bool   // it is pinned or a milestone, and so is never dropped or passed over
	Ordinal    uint64 // its place among the saves that are not local-only, from 1
}

// Queue returns the saves that a running job commits, in order. Normally those are all the
// saves that are not local-only.
//
// A target is a save that should commit as soon as possible, local-only or not. If it is
// among the saves, only those that must commit go before it.
func Queue(saves []Save, target format.ID) []Save {
	hasTarget := slices.ContainsFunc(saves, func(s Save) bool { return s.ID == target })
	return slices.DeleteFunc(slices.Clone(saves), func(s Save) bool {
		if hasTarget && !s.ID.After(target) {
			return !s.MustCommit && s.ID != target
		}
		return s.LocalOnly
	})
}

// Salvage returns the saves of a job that has ended, in the order in which to try them.
// First comes the queue that has the newest save as its target. Then come the others,
// newest first, which are of use only if the newer ones turn out to be incomplete or bad.
func Salvage(saves []Save) []Save {
	if len(saves) == 0 {
		return nil
	}
	tries := Queue(saves, saves[len(saves)-1].ID)
	for _, s := range slices.Backward(saves) {
		if !slices.Contains(tries, s) {
			tries = append(tries, s)
		}
	}
	return tries
}
