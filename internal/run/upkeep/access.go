package upkeep

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// lastReads says when the store last saw each checkpoint's shards read. It is how a policy
// learns of readers that may not write to the catalog. A checkpoint is absent if it was not
// looked up, and its time is zero if the store does not track access.
type lastReads map[format.ID]time.Time

// lookUpReads asks the store about the checkpoints that a plan would remove or move. It
// asks about the newest too, to learn whether the store tracks access, and about all of
// them if the policy caps the run's size. A listing does not count as an access.
func lookUpReads(ctx context.Context, store tier.Store, cat *catalog.Catalog, plan *Plan) (lastReads, error) {
	reads := lastReads{}
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel)
	for i, d := range plan.Decisions {
		if !removesOrMoves(d) && i < len(plan.Rows)-1 && plan.Policy.MaxBytes == 0 {
			continue
		}
		g.Go(func() error {
			id := plan.Rows[i].ID
			infos, err := object.List(ctx, store, cat.Locate(id).Dir())
			var last time.Time
			for _, info := range infos {
				if _, isShard := format.ParseShardFile(info.Name); isShard && info.Accessed.After(last) {
					last = info.Accessed
				}
			}
			mu.Lock()
			defer mu.Unlock()
			reads[id] = last
			return err
		})
	}
	return reads, g.Wait()
}
