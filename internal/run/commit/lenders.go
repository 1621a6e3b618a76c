package commit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// bases returns the checkpoints whose indexes were consulted by the shards that borrow.
func bases(shards []storedShard) []format.ID {
	var ids []format.ID
	for _, s := range shards {
		if len(s.info.Lenders) > 0 && !slices.Contains(ids, s.info.Base) {
			ids = append(ids, s.info.Base)
		}
	}
	return ids
}

// lenders returns the recorded sizes of the older shards that hold borrowed
// chunks, by save and then by rank.
func lenders(shards []storedShard) map[format.ID]map[int]int64 {
	sizes := map[format.ID]map[int]int64{}
	for _, s := range shards {
		for _, lender := range s.info.Lenders {
			if sizes[lender.Save] == nil {
				sizes[lender.Save] = map[int]int64{}
			}
			sizes[lender.Save][lender.Rank] = lender.Size
		}
	}
	return sizes
}

// borrows returns the lenders in the form in which a row lists them.
func borrows(shards []storedShard) []catalog.Borrow {
	sizes := lenders(shards)
	var list []catalog.Borrow
	for _, id := range slices.SortedFunc(maps.Keys(sizes), format.ID.Compare) {
		b := catalog.Borrow{Save: id, Ranks: format.RanksOf(slices.Collect(maps.Keys(sizes[id])))}
		for _, size := range sizes[id] {
			b.Bytes += size
		}
		list = append(list, b)
	}
	return list
}

// checkLenders gives [fault.ErrAbandoned] if a lender has gone since the upload
// that borrowed from it. It takes one listing for each save that lends, however
// many ranks there are.
func (c *Committer) checkLenders(ctx context.Context, shards []storedShard) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel)
	for id, sizes := range lenders(shards) {
		g.Go(func() error {
			return object.Reread(func() error { return c.findShards(ctx, format.Location{Run: c.Term.Run, ID: id}, sizes) })
		})
	}
	err := g.Wait()
	if errors.Is(err, fault.ErrCorrupt) {
		// The cause is not wrapped, because nothing in this save is corrupt.
		return fmt.Errorf("%w: it borrows from %s; the next save uploads those bytes again, and `cairn verify STORE` finds the checkpoints that are harmed",
			fault.ErrAbandoned, err.Error())
	}
	return err
}

// findShards checks that a listing of a save has shards of the wanted sizes.
func (c *Committer) findShards(ctx context.Context, save format.Location, want map[int]int64) error {
	listed, err := object.ListShards(ctx, c.Store, save)
	if err != nil {
		return err
	}
	for rank, size := range want {
		if listed[rank] != size {
			return fmt.Errorf("%s, which is missing or %w", save.Shard(rank), fault.ErrCorrupt)
		}
	}
	return nil
}
