package checkpoint

import (
	"context"

	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Usage is the space that a run's checkpoints take.
type Usage struct {
	Total       int64 // bytes, with shared shards counted once
	Checkpoints []UsageEntry
}

// UsageEntry is one checkpoint's part in a [Usage].
type UsageEntry struct {
	Checkpoint Checkpoint
	Frees      int64 // the bytes that would be freed if it alone were removed
}

// Usage returns the space that the checkpoints' shards take, in one request.
func (r *Run) Usage(ctx context.Context) (Usage, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil {
		return Usage{}, err
	}
	total, frees := upkeep.Usage(cat.Rows)
	usage := Usage{Total: total}
	for i := range cat.Rows {
		usage.Checkpoints = append(usage.Checkpoints, UsageEntry{describe(&cat.Rows[i]), frees[i]})
	}
	return usage, nil
}
