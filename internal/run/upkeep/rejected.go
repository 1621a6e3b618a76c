package upkeep

import (
	"context"
	"errors"
	"log/slog"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// MarkRejected puts an empty file in each save that a rollback to target has rejected or
// abandoned. These files keep the rollback in force if the catalog has to be rebuilt. The
// rollback stands without them, so a failure is only logged.
func MarkRejected(ctx context.Context, store tier.Store, cat *catalog.Catalog, target format.ID, log *slog.Logger) {
	ids, err := catalog.ListSaves(ctx, store, cat.Run)
	for _, id := range ids {
		row := cat.Row(id)
		rejected := row != nil && row.Rejected
		abandoned := row == nil && id.After(target) && cat.Settled(id)
		if rejected || abandoned {
			err = errors.Join(err, object.Ensure(ctx, store, cat.Locate(id).Path(format.RejectedFile), nil))
		}
	}
	if err != nil {
		log.Warn("rolled back, but a repair of the catalog might not know it", "error", err)
	}
}
