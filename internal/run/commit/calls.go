package commit

import (
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// ErrUnmatched means that a save's shards are of one step, which was saved more
// than once, and are not known to be of one state. They are if every rank says
// that its shard is of its last call for that step: see [Request.Confirmed].
var ErrUnmatched = fmt.Errorf("%w: some rank called Save again for this step, and the ranks' calls cannot be matched", fault.ErrRefused)

// ErrMisnumbered means that the ranks have given one id to different calls.
var ErrMisnumbered = fmt.Errorf("%w: every rank must make the same saves in the same order", fault.ErrRefused)

// checkCalls makes sure that the shards, which are of one step, are of one state.
func (c *Committer) checkCalls(shards []stored, confirmed bool) error {
	first := shards[0].info.Call
	unsure := slices.ContainsFunc(shards, func(s stored) bool { return s.info.Call.Unsure })
	latestFirst, earliestLast := max(first.First, 1), first.Last
	for _, s := range shards {
		call := s.info.Call
		if call.Launch != first.Launch || c.SavedIn.Signed() && call.Launch != c.SavedIn.Launch {
			return refuse(fmt.Errorf("the shard of rank %d was written by a job on another copy of this store", s.Rank))
		}
		// While no rank is unsure, equal ids already mean equal calls.
		if unsure && call.Pass != first.Pass {
			return fmt.Errorf("%w: save %s is of different visits to step %d", ErrMisnumbered, s.ID, s.Step)
		}
		latestFirst, earliestLast = max(latestFirst, call.First), min(earliestLast, call.Last)
	}
	if first.Launch == uuid.Nil || len(shards) == 1 || latestFirst <= earliestLast || confirmed {
		return nil
	}
	return ErrUnmatched
}
