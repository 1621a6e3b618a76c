package commit

import (
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// ErrUnmatched means that a step was saved more than once, and the shards are not known to
// be of the same state. The save can still commit if every rank confirms that its shard is
// of its last call for that step: see [Request.Confirmed].
var ErrUnmatched = fmt.Errorf("%w: some rank called Save again for this step, and the ranks' calls cannot be matched", fault.ErrRefused)

// ErrMisnumbered means that the ranks have given one id to different calls.
var ErrMisnumbered = fmt.Errorf("%w: every rank must make the same saves in the same order", fault.ErrRefused)

// checkCalls makes sure that shards of one step are also of one state.
//
// A series is the consecutive calls to Save for one step. Each shard carries a
// [format.Stamp], which names its series and gives the range of calls in that series whose
// state it is known to hold. The shards are of one state if those ranges have a call in common.
func (c *Committer) checkCalls(shards []storedShard, confirmed bool) error {
	first := shards[0].info.Stamp
	unsure := slices.ContainsFunc(shards, func(s storedShard) bool { return s.info.Stamp.Unsure })
	latestFirst, earliestLast := max(first.First, 1), first.Last
	for _, s := range shards {
		call := s.info.Stamp
		if call.Token != first.Token || c.SavedIn.Signed() && call.Token != c.SavedIn.Token {
			return refuse(fmt.Errorf("the shard of rank %d was written by a job on another copy of this store", s.Rank))
		}
		// Unless some rank is unsure of its numbering, one id already implies one series.
		if unsure && call.Pass != first.Pass {
			return fmt.Errorf("%w: save %s is of different visits to step %d", ErrMisnumbered, s.ID, s.Step)
		}
		latestFirst = max(latestFirst, call.First)
		earliestLast = min(earliestLast, call.Last)
	}
	// The first release recorded no calls, so its shards have no launch.
	if first.Token == uuid.Nil || len(shards) == 1 || latestFirst <= earliestLast || confirmed {
		return nil
	}
	return ErrUnmatched
}
