package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/tier"
)

// Follower reads the catalog again and again, and transfers it only when it has
// changed. It is for one goroutine.
type Follower struct {
	Store   tier.Store
	version tier.Version
	current *Catalog
	memo    memo
}

// Load returns the current catalog. It gives [fault.ErrLostCatalog] if the catalog has
// vanished since the last call, or has gone back to a lower floor. Later calls may return
// the same Catalog, so the caller must not change it.
func (f *Follower) Load(ctx context.Context) (*Catalog, error) {
	rec, err := read(ctx, f.Store, f.version, &f.memo)
	switch {
	case errors.Is(err, tier.ErrNotFound) && f.version == "":
		return &Catalog{}, nil
	case errors.Is(err, tier.ErrNotFound):
		return nil, lost(fmt.Sprintf("it has vanished from %s", f.Store))
	case err != nil:
		return nil, err
	case rec.catalog == nil: // it has not changed
		return f.current, nil
	case f.current != nil && !rec.catalog.replaces(f.current):
		if err := rec.catalog.CheckReached(f.current.Run, f.current.Floor); err != nil {
			return nil, err
		}
	}
	f.current, f.version = rec.catalog, rec.version
	return f.current, nil
}
