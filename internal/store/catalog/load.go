package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Load reads the catalog, or the stray if the store has only that. A store that has never held
// a run gives the zero Catalog; one with saves and no catalog gives [fault.ErrLostCatalog].
func Load(ctx context.Context, store tier.Store) (*Catalog, error) {
	rec, err := load(ctx, store, nil)
	return rec.catalog, err
}

func load(ctx context.Context, store tier.Store, m *memo) (record, error) {
	rec, err := read(ctx, store, "", m)
	if !errors.Is(err, tier.ErrNotFound) {
		return rec, err
	}
	copied, strayErr := loadStray(ctx, store)
	if strayErr == nil && copied.catalog != nil {
		return copied, nil
	}
	if strayErr == nil {
		runs, err := ListRuns(ctx, store)
		if err != nil || len(runs) == 0 {
			return record{catalog: &Catalog{}}, err
		}
	}
	// A first launch may have come between the requests.
	rec, err = read(ctx, store, "", m)
	if errors.Is(err, tier.ErrNotFound) {
		return record{}, cmp.Or(strayErr, lost(fmt.Sprintf("%s has saves and no catalog", store)))
	}
	return rec, err
}

// Inspect is for a repair. It returns the catalog's version, if it has one, and the catalog
// too if it can be decoded. Broken says that the store has the record but cannot produce
// it, so that it must be removed before it can be replaced.
func Inspect(ctx context.Context, store tier.Store) (c *Catalog, version tier.Version, broken bool, err error) {
	rec, err := read(ctx, store, "", nil)
	if errors.Is(err, tier.ErrNotFound) || errors.Is(err, fault.ErrLostCatalog) {
		err = nil
	}
	return rec.catalog, rec.version, rec.broken, err
}

// record is the catalog as one read found it.
type record struct {
	catalog *Catalog // nil if it is unchanged, or cannot be decoded
	data    []byte
	version tier.Version // set even if it cannot be decoded
	broken  bool         // the store has the record but cannot produce it
}

// read fetches and decodes the catalog, unless its version is still have. If there
// is none, the error is [tier.ErrNotFound].
func read(ctx context.Context, store tier.Store, have tier.Version, m *memo) (record, error) {
	return confirmLost(func() (record, error) {
		data, version, err := store.Load(ctx, format.CatalogName, have)
		switch {
		case errors.Is(err, tier.ErrBrokenRecord):
			return record{broken: true}, lost(err.Error() + ". If one copy of the store was copied over another, a repair keeps its pins and tags")
		case err != nil:
			return record{}, fmt.Errorf("read the catalog of %s: %w", store, err)
		case have != "" && version == have:
			return record{version: version}, nil
		}
		c, err := m.decode(data)
		return record{catalog: c, data: data, version: version}, err
	})
}

// confirmLost looks more than once before it gives [fault.ErrLostCatalog]. That error
// stops jobs and invites a repair, which one garbled reply must not do.
func confirmLost[T any](look func() (T, error)) (result T, err error) {
	err = object.Confirm(func() (err error) {
		result, err = look()
		return err
	}, fault.ErrLostCatalog)
	return result, err
}

// lost returns the error for a catalog that is missing, corrupt or out of date.
func lost(why string) error {
	return fmt.Errorf("%w: %s. Nothing was changed. Stop all jobs on this store and run `cairn repair STORE`", fault.ErrLostCatalog, why)
}
