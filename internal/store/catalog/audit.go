package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// ManifestRow is what a manifest keeps of the catalog, for the day when that is lost.
type ManifestRow struct {
	Row
	// Floor is one that the catalog had reached by then.
	Floor format.ID `json:"floor,omitzero"`
}

// ManifestRowOf decodes a manifest's row.
func ManifestRowOf(m *format.Manifest) (ManifestRow, error) {
	var w ManifestRow
	if err := json.Unmarshal(m.Row, &w); err != nil {
		return ManifestRow{}, object.ReadError(m.ID, m.Path(format.ManifestFile), fmt.Errorf("%w: %w", fault.ErrCorrupt, err))
	}
	w.World = len(m.Shards)
	return w, nil
}

// LoadForWrite is Load for a writer. It refuses a catalog that this version must not
// write, and one that [LoadCurrent] refuses.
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

// LoadCurrent is like Load, but refuses a catalog that is older than the saves
// beside it, as one from a backup is. Going by that would give ids out again, and
// take committed saves for garbage.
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
	switch now, err := Load(ctx, store); { // it may have moved on just now
	case err != nil:
		return nil, err
	case now.Run == c.Run && generation > now.Generation:
		return nil, lost(fmt.Sprintf("it is at generation %d, and the store has objects of generation %d", now.Generation, generation))
	default:
		return now, now.CheckReached(c.Run, floor)
	}
}

// highestFloor returns the highest floor that an unsettled save's manifest knows
// of. Usually none has a manifest.
func highestFloor(ctx context.Context, store tier.Store, c *Catalog, saves []format.ID) (format.ID, error) {
	for _, id := range slices.Backward(saves) {
		if c.Settled(id) {
			break
		}
		var w ManifestRow
		m, err := object.ReadManifest(ctx, store, c.Locate(id))
		if err == nil {
			w, err = ManifestRowOf(m)
		}
		if err != nil && !errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, tier.ErrArchived) {
			return format.ID{}, err
		}
		if !c.Settled(w.Floor) {
			return w.Floor, nil
		}
	}
	return c.Floor, nil
}
