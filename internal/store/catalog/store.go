package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Load reads the catalog. A store that has never held a run gives the zero
// Catalog; one with saves and no catalog gives [fault.ErrLostCatalog].
func Load(ctx context.Context, store tier.Store) (*Catalog, error) {
	rec, err := load(ctx, store)
	return rec.catalog, err
}

func load(ctx context.Context, store tier.Store) (record, error) {
	rec, err := read(ctx, store, "")
	if !errors.Is(err, tier.ErrNotFound) {
		return rec, err
	}
	runs, err := ListRuns(ctx, store)
	if err != nil || len(runs) == 0 {
		return record{catalog: &Catalog{}}, err
	}
	// A first launch may have come between the two requests.
	rec, err = read(ctx, store, "")
	if errors.Is(err, tier.ErrNotFound) {
		return record{}, lost(fmt.Sprintf("%s has saves and no catalog", store))
	}
	return rec, err
}

// NewestGeneration returns the highest generation among a run's saves and its
// messages.
func NewestGeneration(ctx context.Context, store tier.Store, run uuid.UUID, saves []format.ID) (int64, error) {
	generations, err := ListGroups(ctx, store, run)
	for _, id := range saves {
		generations = append(generations, id.Generation)
	}
	return slices.Max(append(generations, 0)), err
}

// ListGroups returns the generations that have messages in the store.
func ListGroups(ctx context.Context, store tier.Store, run uuid.UUID) ([]int64, error) {
	infos, err := object.List(ctx, store, format.GroupDir(run))
	var generations []int64
	for _, info := range infos {
		if n, ok := format.ParseNumber(info.Name); ok && info.Dir {
			generations = append(generations, n)
		}
	}
	return generations, err
}

// ListRuns returns the runs that have saves in a store.
func ListRuns(ctx context.Context, store tier.Store) ([]uuid.UUID, error) {
	infos, err := object.List(ctx, store, format.SavesDir)
	var runs []uuid.UUID
	for _, info := range infos {
		if run, err := uuid.Parse(info.Name); err == nil && info.Dir && run.String() == info.Name {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// ListSaves returns the ids that have a directory in the store, ascending.
func ListSaves(ctx context.Context, store tier.Store, run uuid.UUID) ([]format.ID, error) {
	infos, err := object.List(ctx, store, format.RunDir(run))
	var ids []format.ID
	for _, info := range infos {
		if id, ok := format.ParseID(info.Name); ok && info.Dir {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, format.ID.Compare)
	return ids, err
}

// Update applies change to the current catalog and swaps the result in. It
// starts again after any failed swap, which may have landed, so change must be
// idempotent. A change that alters nothing writes nothing.
func Update(ctx context.Context, store tier.Store, change func(*Catalog) error) (*Catalog, error) {
	const maxConflicts, maxFailures = 100, 3
	backoff := wait.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for conflicts, failures := 0, 0; ; {
		rec, err := load(ctx, store)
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
		after, err := c.encode()
		if err != nil || c.Generation == 0 || bytes.Equal(rec.data, after) {
			return c, err
		}
		if _, err = store.Swap(ctx, format.CatalogName, rec.version, after); err == nil {
			return c, nil
		}
		if errors.Is(err, tier.ErrConflict) {
			conflicts++
		} else {
			failures++
		}
		if fault.Persistent(err) || conflicts == maxConflicts || failures == maxFailures || wait.Sleep(ctx, backoff.Next()) != nil {
			return nil, fmt.Errorf("write the catalog of %s: %w", store, withCause(ctx, err))
		}
	}
}

// withCause says that ctx has ended, if that is why err was the last try's.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return errors.Join(err, cause)
	}
	return err
}

// Replace swaps in c for a catalog that is missing or damaged. It fails if the
// record is no longer at the version that Inspect gave.
func Replace(ctx context.Context, store tier.Store, old tier.Version, c *Catalog) error {
	data, err := c.encode()
	if err == nil {
		_, err = store.Swap(ctx, format.CatalogName, old, data)
	}
	if err != nil { // the swap may have landed all the same
		if now, loadErr := Load(ctx, store); loadErr == nil && now.DescendsFrom(c.Term()) {
			return nil
		}
	}
	return err
}

// Inspect returns the catalog's version, if it has one, and the catalog too if
// it can be decoded. Broken says that the store has the record and cannot
// produce it, so that it must be removed before it is replaced.
func Inspect(ctx context.Context, store tier.Store) (c *Catalog, version tier.Version, broken bool, err error) {
	rec, err := read(ctx, store, "")
	if errors.Is(err, tier.ErrNotFound) || errors.Is(err, fault.ErrLostCatalog) {
		err = nil
	}
	return rec.catalog, rec.version, rec.broken, err
}

// Follower reads the catalog again and again, and transfers it only when it has
// changed. It is for one goroutine.
type Follower struct {
	Store   tier.Store
	version tier.Version
	current *Catalog
}

// Load is like the function Load. The result is shared: do not change it.
func (f *Follower) Load(ctx context.Context) (*Catalog, error) {
	rec, err := read(ctx, f.Store, f.version)
	switch {
	case errors.Is(err, tier.ErrNotFound) && f.version == "":
		return &Catalog{}, nil
	case errors.Is(err, tier.ErrNotFound):
		return nil, lost(fmt.Sprintf("it has vanished from %s", f.Store))
	case err != nil:
		return nil, err
	case rec.catalog == nil:
		return f.current, nil
	case f.current != nil && !rec.catalog.replaces(f.current):
		if err := rec.catalog.CheckReached(f.current.Run, f.current.Floor); err != nil {
			return nil, err
		}
	}
	f.current, f.version = rec.catalog, rec.version
	return f.current, nil
}
