package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// confirmLost looks again before it gives [fault.ErrLostCatalog], which stops jobs
// and invites a repair.
func confirmLost[T any](look func() (T, error)) (result T, err error) {
	err = object.Confirm(func() (err error) {
		result, err = look()
		return err
	}, fault.ErrLostCatalog)
	return result, err
}

// record is the catalog as one read found it.
type record struct {
	catalog *Catalog // nil if it is unchanged, or cannot be decoded
	data    []byte
	version tier.Version // set even if it cannot be decoded
	broken  bool         // the store has the record and cannot produce it
}

// read fetches and decodes the catalog, unless its version is still have. If there
// is none, the error is [tier.ErrNotFound].
func read(ctx context.Context, store tier.Store, have tier.Version) (record, error) {
	return confirmLost(func() (record, error) {
		data, version, err := store.Load(ctx, format.CatalogName, have)
		switch {
		case errors.Is(err, tier.ErrBrokenRecord):
			return record{broken: true}, lost(err.Error())
		case err != nil:
			return record{}, fmt.Errorf("read the catalog of %s: %w", store, err)
		case have != "" && version == have:
			return record{version: version}, nil
		}
		c, err := decode(data)
		return record{catalog: c, data: data, version: version}, err
	})
}
