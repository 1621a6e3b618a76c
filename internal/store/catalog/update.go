package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/tier"
)

// Update applies change to the current catalog, swaps the result in, and returns it. A
// change that alters nothing writes nothing, and neither does one that returns an error.
//
// After a failed swap, Update reads the catalog and calls change again. The swap may have
// landed and only its reply been lost, so change must be idempotent. For the same reason,
// an error from Update does not prove that the catalog is unchanged.
func Update(ctx context.Context, store tier.Store, change func(*Catalog) error) (*Catalog, error) {
	return update(ctx, store, nil, change)
}

// Editor makes one update after another, faster than [Update] does if the catalog has many rows.
// The zero value is ready to use. It is for one goroutine.
type Editor struct{ memo memo }

// Update is like the function of that name.
func (e *Editor) Update(ctx context.Context, store tier.Store, change func(*Catalog) error) (*Catalog, error) {
	return update(ctx, store, &e.memo, change)
}

func update(ctx context.Context, store tier.Store, m *memo, change func(*Catalog) error) (*Catalog, error) {
	const maxConflicts, maxFailures = 100, 3
	backoff := wait.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for conflicts, failures := 0, 0; ; {
		rec, err := load(ctx, store, m)
		if err != nil {
			return nil, err
		}
		c := rec.catalog
		if err := c.CheckWritable(); err != nil {
			return nil, err
		}
		if err := change(c); err != nil {
			return nil, err
		}
		after, err := c.encodeWith(m)
		if err != nil || c.Generation == 0 || bytes.Equal(rec.data, after) {
			return c, err
		}
		if c.stray {
			err = adopt(ctx, store, stray{Catalog: c, data: rec.data}, "")
		} else {
			_, err = store.Swap(ctx, format.CatalogName, rec.version, after)
		}
		switch {
		case err == nil:
			return c, nil
		case errors.Is(err, tier.ErrConflict):
			conflicts++
		default:
			failures++
		}
		if fault.Persistent(err) || conflicts == maxConflicts || failures == maxFailures {
			return nil, swapError(ctx, store, err)
		}
		if interrupted := wait.Sleep(ctx, backoff.Next()); interrupted != nil {
			return nil, swapError(ctx, store, err)
		}
	}
}

// swapError describes the last failed swap. If ctx has ended, it gives the cause of that too.
func swapError(ctx context.Context, store tier.Store, err error) error {
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		err = errors.Join(err, cause)
	}
	return fmt.Errorf("write the catalog of %s: %w", store, err)
}

// Replace swaps in c for a catalog that is missing or damaged. It fails if the
// record is no longer at the version that [Inspect] gave.
func Replace(ctx context.Context, store tier.Store, old tier.Version, c *Catalog) error {
	data, err := c.encode()
	if err == nil {
		_, err = store.Swap(ctx, format.CatalogName, old, data)
	}
	if err == nil {
		return nil
	}
	now, loadErr := Load(ctx, store) // The swap may have landed all the same.
	switch {
	case loadErr == nil && now.DescendsFrom(c.Term()):
		return nil
	case loadErr == nil || errors.Is(loadErr, fault.ErrLostCatalog):
		return err
	}
	return fmt.Errorf("%w; it may have been replaced all the same, so try again: %w", err, loadErr)
}
