package drain

import (
	"context"

	"github.com/cairnckpt/cairn/internal/job/ledger"
)

// Each board's name is one of these and the number of a save. No rank reads it once it has seen a
// later save commit.
const (
	noteBoards         = "notes"
	lossBoards         = "lost"
	confirmationBoards = "confirm"
)

// forgetBoards runs on rank 0, and deletes old boards every few saves. It goes by the commit that
// it saw last time, so those boards are all about saves that have long been settled.
func (d *Drainer) forgetBoards(ctx context.Context) {
	const every = 8
	for seen := int64(0); ; {
		last, err := await(ctx, d, func(l *ledger.Ledger) (int64, bool) {
			last := l.Catalog().LastCommit()
			return last, last >= seen+every && l.Err() == nil
		})
		if err != nil {
			return
		}
		if seen > 0 {
			_ = d.cfg.Group.Forget(ctx, seen, noteBoards, lossBoards, confirmationBoards) // The next call tries again.
		}
		seen = last
	}
}
