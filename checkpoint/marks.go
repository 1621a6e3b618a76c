package checkpoint

import (
	"context"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// edit applies a change to the chosen checkpoint, and describes the checkpoint as it then is.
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
		id = row.ID
		which = WithID(ID(id)) // so that a repeated swap cannot choose another checkpoint
		return change(cat, row)
	})
	if err != nil {
		return Checkpoint{}, err
	}
	return describe(cat.Row(id)), nil
}

// Pin keeps a checkpoint from being pruned, until the pin expires or is removed.
// A checkpoint may have many pins, and many checkpoints a pin of one name.
// Pinning again never shortens a pin. To do that, unpin first.
func (r *Run) Pin(ctx context.Context, which Selector, pin Mark) (Checkpoint, error) {
	return r.edit(ctx, which, func(cat *catalog.Catalog, row *catalog.Row) error {
		return cat.Pin(row.ID, catalog.Mark(pin), time.Now())
	})
}

// Unpin removes a checkpoint's pin. It gives [ErrNotFound] if there is none of that name.
func (r *Run) Unpin(ctx context.Context, which Selector, name string) (Checkpoint, error) {
	found := false // it stays true if a swap has landed and is repeated
	return r.edit(ctx, which, func(cat *catalog.Catalog, row *catalog.Row) error {
		found = found || row.Pins.Has(name)
		if !found {
			return fmt.Errorf("%w: %s (step %d) has no pin %q", ErrNotFound, row.ID, row.Step, name)
		}
		cat.Unpin(row.ID, name)
		return nil
	})
}

// Tag names a checkpoint, for [Tagged], and keeps it from being pruned. A tag is
// on one checkpoint at a time, and moves here from any other.
func (r *Run) Tag(ctx context.Context, which Selector, tag Mark) (Checkpoint, error) {
	return r.edit(ctx, which, func(cat *catalog.Catalog, row *catalog.Row) error {
		return cat.Tag(row.ID, catalog.Mark(tag), time.Now())
	})
}

// Untag removes a tag, and returns the checkpoint that had it.
func (r *Run) Untag(ctx context.Context, name string) (Checkpoint, error) {
	return r.edit(ctx, Tagged(name), func(cat *catalog.Catalog, row *catalog.Row) error {
		cat.Untag(row.ID, name)
		return nil
	})
}

// SetMetrics adds metrics to a checkpoint, and replaces those of the same names. It is how
// an evaluator records a score. The next prune goes by the new values.
func (r *Run) SetMetrics(ctx context.Context, which Selector, metrics map[string]float64) (Checkpoint, error) {
	if _, err := newLabels(nil, metrics, ""); err != nil {
		return Checkpoint{}, err
	}
	return r.edit(ctx, which, func(cat *catalog.Catalog, row *catalog.Row) error { return cat.SetMetrics(row.ID, metrics) })
}
