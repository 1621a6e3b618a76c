package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/limit"
)

// envelope is the same in every version of the format.
type envelope struct {
	Checksum string          `json:"checksum"` // of Body, byte for byte
	Body     json.RawMessage `json:"body"`
}

type body struct {
	Format int `json:"format"`
	*Catalog
}

func (c *Catalog) encode() ([]byte, error) {
	data, err := json.Marshal(body{format.Version, c})
	if err != nil {
		return nil, err
	}
	data = fmt.Appendf(nil, "{\"checksum\":\"%x\",\"body\":%s}\n", format.Checksum(data), data)
	if len(data) > limit.Catalog {
		return nil, fmt.Errorf("the catalog would be over its limit of %d bytes: prune the run", limit.Catalog)
	}
	return data, nil
}

func decode(data []byte) (*Catalog, error) {
	if len(data) > limit.Catalog {
		return nil, lost("it is over its size limit")
	}
	var env envelope
	if json.Unmarshal(data, &env) != nil || env.Checksum != fmt.Sprintf("%x", format.Checksum(env.Body)) {
		return nil, lost("it fails its checksum")
	}
	b := body{Catalog: &Catalog{}}
	err := json.Unmarshal(env.Body, &b)
	if err != nil { // a newer format may fail anywhere, so ask for the version alone
		_ = json.Unmarshal(env.Body, &struct{ Format *int }{&b.Format})
	}
	if b.Format > format.Version {
		return nil, fmt.Errorf("the catalog was %w (format %d; this one reads format %d): upgrade to use this run",
			fault.ErrNewerFormat, b.Format, format.Version)
	}
	if err != nil {
		return nil, lost(err.Error())
	}
	if err := b.validate(); err != nil {
		return nil, lost(err.Error())
	}
	return b.Catalog, nil
}

func (c *Catalog) validate() error {
	if c.Run == uuid.Nil || c.Generation < 1 || c.Floor.Generation > c.Generation || c.Launch.World < 0 || c.Launch.World > limit.Ranks {
		return errors.New("its run, generation, floor or world size makes no sense")
	}
	seen := make(map[format.ID]bool, len(c.Rows))
	for i := range c.Rows {
		row := &c.Rows[i]
		borrowsNothing := slices.ContainsFunc(row.Borrows, func(b Borrow) bool { return len(b.Ranks) == 0 })
		if seen[row.ID] || !c.Settled(row.ID) || row.World < 1 || row.World > limit.Ranks || borrowsNothing {
			return fmt.Errorf("its row %s makes no sense", row.ID)
		}
		seen[row.ID] = true
	}
	return c.Policy.Validate()
}

func lost(why string) error {
	return fmt.Errorf("%w: %s. Nothing was changed. Stop all jobs on this store and run `cairn repair STORE`", fault.ErrLostCatalog, why)
}
