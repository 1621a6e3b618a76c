package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// LoadForWrite is [LoadCurrent] for a caller that will add or delete objects. It also
// refuses a catalog that needs features which this version lacks.
func LoadForWrite(ctx context.Context, store tier.Store) (*Catalog, error) {
	c, err := LoadCurrent(ctx, store)
	if err == nil {
		err = c.CheckWritable()
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// LoadCurrent is like [LoadSole], but gives [fault.ErrLostCatalog] if the catalog is older than
// the saves beside it, as one from a backup is. A writer that went by such a catalog would
// give ids out again, and take committed saves for garbage.
func LoadCurrent(ctx context.Context, store tier.Store) (*Catalog, error) {
	c, err := LoadSole(ctx, store)
	if err != nil || c.Generation == 0 {
		return c, err
	}
	// Listings have no checksum, so one wrong name could pass for a later generation.
	return confirmLost(func() (*Catalog, error) { return compareWithSaves(ctx, store, c) })
}

// compareWithSaves returns c, or a later catalog, unless the store's objects show
// that it is out of date.
func compareWithSaves(ctx context.Context, store tier.Store, c *Catalog) (*Catalog, error) {
	reached, err := findProgress(ctx, store, c)
	if err != nil || reached.check(c) == nil {
		return c, err
	}
	// A live job may have moved the catalog on since c was read.
	now, err := Load(ctx, store)
	if err != nil {
		return nil, err
	}
	return now, reached.check(now)
}

// progress is how far a store's objects show that a run has come.
type progress struct {
	run        uuid.UUID
	generation int64
	floor      format.ID
}

func findProgress(ctx context.Context, store tier.Store, c *Catalog) (p progress, err error) {
	p.run = c.Run
	saves, err := ListSaves(ctx, store, c.Run)
	if err == nil {
		p.generation, err = NewestGeneration(ctx, store, c.Run, saves)
	}
	if err == nil {
		p.floor, err = highestFloor(ctx, store, c, saves)
	}
	return p, err
}

// check gives [fault.ErrLostCatalog] if a catalog has not come as far.
func (p progress) check(c *Catalog) error {
	if c.Run == p.run && p.generation > c.Generation {
		return lost(fmt.Sprintf("it is at generation %d, and the store has objects of generation %d", c.Generation, p.generation))
	}
	return c.CheckReached(p.run, p.floor)
}

// highestFloor returns a floor above the catalog's, if the manifest of an unsettled save
// records one, or else the catalog's own. Usually no unsettled save has a manifest.
func highestFloor(ctx context.Context, store tier.Store, c *Catalog, saves []format.ID) (format.ID, error) {
	for _, id := range slices.Backward(saves) {
		if c.Settled(id) {
			break
		}
		var row ManifestRow
		m, err := object.ReadManifest(ctx, store, c.Locate(id))
		if err == nil {
			row, err = ManifestRowOf(m)
		}
		if err != nil && !errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, tier.ErrArchived) {
			return format.ID{}, err
		}
		if !c.Settled(row.Floor) {
			return row.Floor, nil
		}
	}
	return c.Floor, nil
}
