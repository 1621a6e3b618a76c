package commit

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// storedShard is one rank's shard in the store, with its footer and its info section read.
type storedShard struct {
	*object.ShardReader
	info format.Info
}

// openShards opens every rank's shard of a save, given the sizes in a listing of it. If
// world is 0, the first shard says how many there must be.
func (c *Committer) openShards(ctx context.Context, save format.Location, world int, sizes map[int]int64) ([]storedShard, error) {
	if world == 0 {
		first, err := object.OpenFirst(ctx, c.Store, save, sizes)
		if err != nil {
			return nil, err
		}
		world = first.World
	}
	if missing := format.Missing(world, func(rank int) bool { return sizes[rank] > 0 }); missing != nil {
		return nil, fmt.Errorf("%w: %s lacks %s", fault.ErrIncomplete, save.ID, missing.Named())
	}
	return openAll(world, func(rank int) (*object.ShardReader, error) {
		return object.OpenListed(ctx, c.Store, save, rank, sizes[rank])
	})
}

// openAll opens each rank's shard and reads its info section, several at a time.
func openAll(world int, open func(rank int) (*object.ShardReader, error)) ([]storedShard, error) {
	shards := make([]storedShard, world)
	var g errgroup.Group // with no context of its own, since the readers go on using theirs after Wait
	g.SetLimit(object.Parallel)
	for rank := range shards {
		g.Go(func() error {
			reader, err := open(rank)
			if err != nil {
				return err
			}
			info, err := reader.Info()
			shards[rank] = storedShard{reader, info}
			return err
		})
	}
	return shards, g.Wait()
}

// checkHeaders makes sure that the shards agree on the world size and the step.
func checkHeaders(shards []storedShard) error {
	for _, s := range shards {
		if s.World != len(shards) {
			return refuse(fmt.Errorf("rank %d saved as one of %d ranks, not %d", s.Rank, s.World, len(shards)))
		}
		if s.Step != shards[0].Step {
			return fmt.Errorf("%w: save %s is step %d on rank 0 and step %d on rank %d",
				ErrMisnumbered, s.ID, shards[0].Step, s.Step, s.Rank)
		}
	}
	return nil
}
