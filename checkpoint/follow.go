package checkpoint

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Follow yields the latest checkpoint, and then each that commits after it, in order, until
// ctx ends. It passes over those that are pruned before their turn. It reads the catalog
// every interval, by default each second, and keeps trying through an outage. If it meets an
// error that will not go away by itself, it yields that and ends.
func (r *Run) Follow(ctx context.Context, interval time.Duration) iter.Seq2[Checkpoint, error] {
	if interval <= 0 {
		interval = time.Second
	}
	return func(yield func(Checkpoint, error) bool) {
		follower := catalog.Follower{Store: r.store}
		var last format.ID
		first := true
		for ctx.Err() == nil {
			cat, err := follower.Load(ctx)
			if err == nil && cat.Generation == 0 { // A file tool may have brought the catalog.
				cat, err = catalog.Load(ctx, r.store)
			}
			var next *catalog.Row
			switch {
			case fault.Persistent(err):
				yield(Checkpoint{}, err)
				return
			case err != nil:
				if ctx.Err() == nil {
					r.log.Warn("failed to read the catalog", "error", err)
				}
			case first:
				first = false
				next = cat.Latest()
			default:
				next = firstAfter(cat, last)
			}
			if next == nil {
				_ = wait.Sleep(ctx, interval) // the loop's condition notices if ctx has ended
				continue
			}
			last = next.ID
			if !yield(describe(next), nil) {
				return
			}
		}
	}
}

// firstAfter returns the first restorable row that comes after id, or nil. A higher id is
// not enough: a copy of an old checkpoint has a high id, and is listed before newer ones.
func firstAfter(cat *catalog.Catalog, id format.ID) *catalog.Row {
	at := slices.IndexFunc(cat.Rows, func(r catalog.Row) bool { return r.ID == id })
	for i := at + 1; i < len(cat.Rows); i++ {
		if row := &cat.Rows[i]; row.ID.After(id) && row.Restorable() {
			return row
		}
	}
	return nil
}
