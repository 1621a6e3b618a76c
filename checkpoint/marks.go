package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// edit changes one checkpoint's row, and returns it as it then is. The selector
// is resolved once, so a repeated swap cannot hit another checkpoint.
func (r *Run) edit(ctx context.Context, which Selector, change func(*catalog.Catalog, *catalog.Row) error) (Checkpoint, error) {
	if err := r.checkWritable(); err != nil {
		return Checkpoint{}, err
	}
	var id format.ID
	cat, err := catalog.Update(ctx, r.store, func(cat *catalog.Catalog) error {
		row, err := which.find(cat, r.store)
		if err != nil {
			return err
		}
		id, which = row.ID, WithID(ID(row.ID))
		return change(cat, row)
	})
	if err != nil {
		return Checkpoint{}, err
	}
	return describe(cat.Row(id)), nil
}

// Pin keeps a checkpoint from being pruned, until the pin expires or is removed.
// A checkpoint may have many pins, and many checkpoints a pin of one name.
// Pinning again never shortens a pin: for that, unpin first.
func (r *Run) Pin(ctx context.Context, which Selector, pin Mark) (Checkpoint, error) {
	return r.edit(ctx, which, func(_ *catalog.Catalog, row *catalog.Row) error {
		for _, had := range row.Pins {
			if had.Name == pin.Name && (had.Expires.IsZero() || !pin.Expires.IsZero() && had.Expires.After(pin.Expires)) {
				return nil
			}
		}
		return row.Pins.Set(catalog.Mark(pin), time.Now())
	})
}

// Unpin removes a checkpoint's pin. A name that it does not have is [ErrNotFound].
func (r *Run) Unpin(ctx context.Context, which Selector, name string) (Checkpoint, error) {
	found := false // stays true if the swap is repeated after it landed
	return r.edit(ctx, which, func(_ *catalog.Catalog, row *catalog.Row) error {
		if found = found || row.Pins.Has(name); !found {
			return fmt.Errorf("%w: %s (step %d) has no pin %q", ErrNotFound, row.ID, row.Step, name)
		}
		row.Pins = row.Pins.Without(name)
		return nil
	})
}

// Tag names a checkpoint, for [Tagged], and keeps it from being pruned. A tag is
// on one checkpoint at a time, and moves here from any other.
func (r *Run) Tag(ctx context.Context, which Selector, tag Mark) (Checkpoint, error) {
	return r.edit(ctx, which, func(cat *catalog.Catalog, row *catalog.Row) error { return cat.Tag(row, catalog.Mark(tag)) })
}

// Untag removes a tag, and returns the checkpoint that had it.
func (r *Run) Untag(ctx context.Context, name string) (Checkpoint, error) {
	return r.edit(ctx, Tagged(name), func(_ *catalog.Catalog, row *catalog.Row) error {
		row.Tags = row.Tags.Without(name)
		return nil
	})
}

// SetMetrics adds to or replaces a checkpoint's metrics, as an evaluator does.
// The next prune goes by them.
func (r *Run) SetMetrics(ctx context.Context, which Selector, metrics map[string]float64) (Checkpoint, error) {
	if _, err := newLabels(nil, metrics, ""); err != nil {
		return Checkpoint{}, err
	}
	return r.edit(ctx, which, func(_ *catalog.Catalog, row *catalog.Row) error {
		all := map[string]catalog.Metric{}
		maps.Copy(all, row.Metrics)
		maps.Copy(all, catalog.ConvertMetrics[catalog.Metric](metrics))
		if row.Metrics = all; len(all) > limit.Metrics {
			return errors.New("the checkpoint would have too many metrics")
		}
		return nil
	})
}
