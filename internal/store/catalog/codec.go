package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format"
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

// rawPolicyBody is a body whose policy is left as JSON.
type rawPolicyBody struct {
	body
	Policy json.RawMessage `json:"policy"`
}

func (c *Catalog) encode() ([]byte, error) {
	data, err := c.marshal()
	if err == nil && c.storedBody != nil {
		data, err = withUnknownFields(c.storedBody, data)
	}
	if err != nil {
		return nil, err
	}
	data = fmt.Appendf(nil, "{\"checksum\":\"%x\",\"body\":%s}\n", format.Checksum(data), data)
	if len(data) > limit.Catalog {
		return nil, fmt.Errorf("the catalog would be over its limit of %d bytes: prune the run", limit.Catalog)
	}
	return data, nil
}

// marshal returns a body without the unknown fields, but for those of the policy.
func (c *Catalog) marshal() ([]byte, error) {
	b := body{format.Version, c}
	if c.CheckPolicy() != nil {
		return json.Marshal(rawPolicyBody{b, c.unknownPolicy})
	}
	return json.Marshal(b)
}

// withUnknownFields adds the unknown fields of a stored body to its successor.
func withUnknownFields(stored, after json.RawMessage) ([]byte, error) {
	c, err := decodeBody(stored)
	if err != nil {
		return nil, err
	}
	before, err := c.marshal()
	if err != nil {
		return nil, err
	}
	return merge(stored, before, after)
}

func decode(data []byte) (*Catalog, error) {
	if len(data) > limit.Catalog {
		return nil, lost("it is over its size limit")
	}
	var env envelope
	if json.Unmarshal(data, &env) != nil || env.Checksum != fmt.Sprintf("%x", format.Checksum(env.Body)) {
		return nil, lost("it fails its checksum")
	}
	return decodeBody(env.Body)
}

func decodeBody(data json.RawMessage) (*Catalog, error) {
	c, version, err := unmarshalBody(data, unmarshalStrictly)
	if err != nil {
		c, version, err = unmarshalBody(data, json.Unmarshal)
		c.storedBody = data
	}
	if err == nil {
		err = c.validate()
	}
	needs := requirements{version, c.features}
	if err != nil { // a newer format may fail anywhere, so ask for these alone
		_ = json.Unmarshal(data, &needs)
	}
	switch {
	case needs.Format > format.Version:
		return nil, fmt.Errorf("the catalog was %w (format %d; this one reads format %d): upgrade to use this run",
			fault.ErrNewerFormat, needs.Format, format.Version)
	case needs.checkReadable() != nil:
		return nil, needs.checkReadable()
	case err != nil && needs.CheckWritable() != nil: // calling it lost would invite a repair
		return nil, needs.CheckWritable()
	case err != nil:
		return nil, lost(err.Error())
	}
	return c, nil
}

// requirements is what a body asks of the program that uses it.
type requirements struct {
	Format int `json:"format"`
	features
}

func unmarshalBody(data []byte, unmarshal func([]byte, any) error) (c *Catalog, version int, err error) {
	c = &Catalog{}
	b := rawPolicyBody{body: body{Catalog: c}}
	err = unmarshal(data, &b)
	c.readPolicy(b.Policy)
	return c, b.Format, err
}

// unmarshalStrictly fails on an unknown field, at any depth.
func unmarshalStrictly(data []byte, v any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	return d.Decode(v)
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
	return nil
}

func lost(why string) error {
	return fmt.Errorf("%w: %s. Nothing was changed. Stop all jobs on this store and run `cairn repair STORE`", fault.ErrLostCatalog, why)
}
