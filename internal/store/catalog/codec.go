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
	"github.com/cairnckpt/cairn/retention"
)

// envelope is the catalog as it is stored. It is the same in every version of the format.
type envelope struct {
	Checksum string          `json:"checksum"` // of Body, byte for byte
	Body     json.RawMessage `json:"body"`
}

// body is what the envelope holds.
type body struct {
	Format int `json:"format"`
	*Catalog
}

// rawPolicyBody is a body whose policy is left as JSON.
type rawPolicyBody struct {
	body
	Policy json.RawMessage `json:"policy"`
}

// The text of an envelope, as every version writes it.
const envelopeStart, envelopeEnd = `{"checksum":"%s","body":`, "}\n"

func (c *Catalog) encode() ([]byte, error) { return c.encodeWith(nil) }

func (c *Catalog) encodeWith(m *memo) ([]byte, error) {
	data, err := m.marshal(c)
	if err == nil && c.storedBody != nil {
		data, err = withUnknownFields(c.storedBody, data)
	}
	if err != nil {
		return nil, err
	}
	data = slices.Concat(fmt.Appendf(nil, envelopeStart, checksum(data)), data, []byte(envelopeEnd))
	if len(data) > limit.Catalog {
		return nil, fmt.Errorf("the catalog would be over its limit of %d bytes: prune the run", limit.Catalog)
	}
	return data, nil
}

// marshal returns a body with only the fields that this version knows. The exception is a
// policy that it does not understand, which is written back as it was read.
func (c *Catalog) marshal() ([]byte, error) {
	b := body{format.Version, c}
	if c.CheckPolicy() != nil {
		return json.Marshal(rawPolicyBody{b, c.unknownPolicy})
	}
	return json.Marshal(b)
}

// withUnknownFields returns after, the changed body, with the unknown fields of the body
// that was stored.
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
	if json.Unmarshal(data, &env) != nil || env.Checksum != checksum(env.Body) {
		return nil, lost("it fails its checksum")
	}
	return decodeBody(env.Body)
}

// plainBody returns the body of an envelope that is byte for byte as it was written, without
// parsing it.
func plainBody(data []byte) (body []byte, ok bool) {
	start := len(fmt.Sprintf(envelopeStart, checksum(nil)))
	body, ok = bytes.CutSuffix(data[min(start, len(data)):], []byte(envelopeEnd))
	return body, ok && len(data) <= limit.Catalog && string(data[:start]) == fmt.Sprintf(envelopeStart, checksum(body))
}

// withRows returns a copy of the catalog that has other rows.
func (c *Catalog) withRows(rows []Row) *Catalog {
	other := *c
	other.Rows = rows
	return &other
}

// markStray is for a catalog that has just been decoded from a stray.
func (c *Catalog) markStray() { c.stray = true }

// decodeBody tells a catalog that is damaged from one that a later version has written.
func decodeBody(data json.RawMessage) (*Catalog, error) {
	c, version, err := unmarshalBody(data, unmarshalStrictly)
	if err != nil { // it may only have unknown fields
		c, version, err = unmarshalBody(data, json.Unmarshal)
		c.storedBody = data
	}
	if err == nil {
		err = c.validate()
	}
	needs := requirements{version, c.features}
	if err != nil { // decoding a newer format may have stopped before it got to these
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

// readPolicy takes all of a stored policy or none of it. Any rule may be the one
// that keeps a checkpoint, so applying the others alone could delete it.
func (c *Catalog) readPolicy(stored json.RawMessage) {
	if stored == nil {
		return
	}
	var policy retention.Policy
	err := unmarshalStrictly(stored, &policy)
	if err == nil {
		err = policy.Validate()
	}
	if err != nil {
		c.unknownPolicy, c.policyErr = stored, err
		return
	}
	c.Policy = policy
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
