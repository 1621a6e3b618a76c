// Package order says which of a rank's uncommitted saves goes to the store next,
// and which gives way in a full spool. It does no I/O and reads no clock, and
// ranks that hold the same saves get the same answers.
//
// One fact drives all of it: a commit settles every save below it. So whatever
// must be kept has to commit before anything later does.
package order

import (
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
)

// Save is a save that has not committed. Lists of them are oldest first.
type Save struct {
	ID        format.ID
	LocalOnly bool
	Keep      bool   // it is pinned or a milestone
	Ordinal   uint64 // its place among the saves that are not local-only, from 1
}

// Queue returns the saves that a running job commits, in order: those that are
// not local-only. If one of them all is the target, only the saves that must be
// kept go before it.
func Queue(saves []Save, target format.ID) []Save {
	hasTarget := slices.ContainsFunc(saves, func(s Save) bool { return s.ID == target })
	return slices.DeleteFunc(slices.Clone(saves), func(s Save) bool {
		if hasTarget && !s.ID.After(target) {
			return !s.Keep && s.ID != target
		}
		return s.LocalOnly
	})
}

// Salvage returns the saves of a job that has ended, in the order in which to try
// them: the queue with the newest as its target, and then the others, newest
// first, in case that one is bad.
func Salvage(saves []Save) []Save {
	if len(saves) == 0 {
		return nil
	}
	rescue := Queue(saves, saves[len(saves)-1].ID)
	for _, s := range slices.Backward(saves) {
		if !slices.Contains(rescue, s) {
			rescue = append(rescue, s)
		}
	}
	return rescue
}
