package checkpoint

import (
	"context"

	"github.com/cairnckpt/cairn/internal/run/upkeep"
)

// Rehydrate starts to bring a checkpoint out of the archive, which takes hours.
// Call it again until the status that it returns is no longer [StatusRehydrating].
func (r *Run) Rehydrate(ctx context.Context, which Selector) (Checkpoint, error) {
	if err := r.checkWritable(); err != nil {
		return Checkpoint{}, err
	}
	cat, row, err := r.find(ctx, which)
	if err == nil {
		err = upkeep.Rehydrate(ctx, r.store, cat, row)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	return r.Find(ctx, WithID(ID(row.ID)))
}
