package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// LoadCurrent is like [Load], but gives [fault.ErrLostCatalog] if the catalog is older than
// the saves beside it, as one from a backup is. A writer that went by such a catalog would
// give ids out again, and take committed saves for garbage.
func LoadCurrent(ctx context.Context, store tier.Store) (*Catalog, error) {
	c, err := Load(ctx, store)
	if err != nil || c.Generation == 0 {
		return c, err
	}
	// Listings have no checksum, so one wrong name could pass for a later generation.
	return confirmLost(func() (*Catalog, error) { return compareWithSaves(ctx, store, c) })
}

// compareWithSaves returns c, or a later catalog, unless the store's objects show
// that it is out of date.
func compareWithSaves(ctx context.Context, store tier.Store, c *Catalog) (*Catalog, error) {
	saves, err := ListSaves(ctx, store, c.Run)
	if err != nil {
		return nil, err
	}
	generation, err := NewestGeneration(ctx, store, c.Run, saves)
	if err != nil {
		return nil, err
	}
	floor, err := highestFloor(ctx, store, c, saves)
	if err != nil || generation <= c.Generation && c.Settled(floor) {
		return c, err
	}

	// A live job may have moved the catalog on since c was read.
	now, err := Load(ctx, store)
	if err != nil {
		return nil, err
	}
	if now.Run == c.Run && generation > now.Generation {
		return nil, lost(fmt.Sprintf("it is at generation %d, and the store has objects of generation %d", now.Generation, generation))
	}
	return now, now.CheckReached(c.Run, floor)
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
