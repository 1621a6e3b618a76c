package catalog

import (
	"encoding/json"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// ManifestRow is the part of the catalog that each manifest keeps a copy of. A repair
// rebuilds a lost catalog from these.
type ManifestRow struct {
	Row
	// Floor is one that the catalog had reached when the manifest was written. A catalog
	// with a lower floor is an older one that has been put back.
	Floor format.ID `json:"floor,omitzero"`
}

// ManifestRowOf decodes a manifest's row.
func ManifestRowOf(m *format.Manifest) (ManifestRow, error) {
	var row ManifestRow
	if err := json.Unmarshal(m.Row, &row); err != nil {
		return ManifestRow{}, object.ReadError(m.ID, m.Path(format.ManifestFile), fmt.Errorf("%w: %w", fault.ErrCorrupt, err))
	}
	row.World = len(m.Shards)
	return row, nil
}
