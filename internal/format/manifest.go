package format

import (
	"fmt"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Manifest lists a checkpoint's values, and which shard holds which piece.
type Manifest struct {
	Location
	Row      []byte // a copy of its catalog row, for repair
	Metadata map[string]string
	Shards   []ShardRef // by rank
	Entries  []shard.Entry
	// Placements has one for each entry. Entries that are laid out alike
	// share theirs, and it is stored once.
	Placements []*Placement
}

// ShardRef identifies a committed shard, by the same fields of its [Footer].
type ShardRef struct {
	Size    int64
	Content Sum
}

// Encode returns the manifest as it is stored.
func (m *Manifest) Encode() ([]byte, error) {
	size := 1024
	for i := range m.Entries {
		size += len(m.Entries[i].Name) + 12
	}
	e, placements := make(encoder, 0, size), encoder(nil)
	e.sum(Sum(m.Run))
	e.id(m.ID)
	e.string(string(m.Row))
	e.strings(m.Metadata)
	e.uint(len(m.Shards))
	for _, s := range m.Shards {
		e.uint(int(s.Size))
		e.sum(s.Content)
	}

	numbers := map[*Placement]int{}
	for _, p := range m.Placements {
		if _, ok := numbers[p]; !ok {
			numbers[p] = len(numbers)
			placements.placement(p)
		}
	}
	e.uint(len(numbers))
	e = append(e, placements...)

	e.uint(len(m.Entries))
	for i := range m.Entries {
		entry := &m.Entries[i]
		e.string(entry.Name)
		e.uint(int(entry.Owner))
		e.valueType(entry.Kind, entry.DType)
		e.strings(entry.Attrs)
		e.uint(numbers[m.Placements[i]])
		if entry.Kind != shard.KindTensor {
			e.uint(entry.Size)
		}
	}
	if len(e)+sealSize > limit.Manifest || len(m.Entries) > limit.Entries {
		return nil, fmt.Errorf("a checkpoint is limited to %d values and a manifest of %d bytes", limit.Entries, limit.Manifest)
	}
	return seal(e, manifestMagic), nil
}

// DecodeManifest is the inverse of Encode. The result shares data, which must not change afterwards.
func DecodeManifest(data []byte) (*Manifest, error) {
	body, err := unseal(data, manifestMagic)
	if err != nil {
		return nil, err
	}
	d := newSharingDecoder(body)
	m := &Manifest{
		Location: Location{Run: uuid.UUID(d.sum()), ID: d.id()},
		Row:      []byte(d.string(limit.Catalog)),
		Metadata: d.strings(limit.Manifest),
	}
	m.Shards = make([]ShardRef, d.count(limit.Ranks, 1+len(Sum{})))
	for i := range m.Shards {
		m.Shards[i] = ShardRef{Size: int64(d.uint(maxShard)), Content: d.sum()}
	}
	d.require(len(m.Shards) > 0, "it has no shards")

	placements := make([]*Placement, d.count(limit.Entries, 2))
	for i := 0; i < len(placements) && d.err == nil; i++ {
		placements[i] = d.placement(len(m.Shards))
	}

	m.Entries = make([]shard.Entry, d.count(limit.Entries, 6))
	m.Placements = make([]*Placement, len(m.Entries))
	for i := range m.Entries {
		e := shard.Entry{Name: d.string(limit.NameBytes), Owner: shard.Owner(d.uint(len(m.Shards)))}
		e.Kind, e.DType = d.valueType()
		e.Attrs = d.strings(limit.Attrs)
		number := d.uint(len(placements) - 1)
		if d.err != nil {
			break
		}
		p := placements[number]
		if e.Kind == shard.KindTensor {
			e.Shape, e.Size = p.Shape, e.DType.Size(region.Volume(p.Shape))
		} else {
			e.Size = d.uint(maxShard)
			d.require(len(p.Shape) == 0 && p.Len() == 1, "an object is not in one piece")
		}
		if i > 0 {
			prev := &m.Entries[i-1]
			d.require(prev.Name < e.Name || prev.Name == e.Name && prev.Owner < e.Owner, "names are out of order")
		}
		m.Entries[i], m.Placements[i] = e, p
	}
	return m, d.finish()
}
