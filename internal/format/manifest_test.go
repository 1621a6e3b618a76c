package format

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// gridManifest has one tensor, in tiles of 2x3 with two to a rank.
func gridManifest(side int) (*Manifest, []region.Region) {
	p := &Placement{Shape: []int{4 * side, 3 * side}}
	var pieces []region.Region
	for rank := range side * side {
		for half := range 2 {
			r := region.Region{Offset: []int{2 * (rank/side + half*side), 3 * (rank % side)}, Shape: []int{2, 3}, Count: 6}
			pieces = append(pieces, r)
			p.Add(rank, r)
		}
	}
	return &Manifest{
		Row: []byte("{}"), Shards: make([]ShardRef, side*side), Placements: []*Placement{p},
		Entries: []shard.Entry{{Name: "w", Kind: shard.KindTensor, DType: shard.BF16}},
	}, pieces
}

func TestAGridFoldsIntoStrides(t *testing.T) {
	m, want := gridManifest(32)
	data, err := m.Encode()
	if err == nil {
		m, err = DecodeManifest(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	p, seen := m.Placements[0], map[[2]int]bool{}
	for rank, r := range p.Pieces() {
		if !cmp.Equal(r, want[2*rank]) && !cmp.Equal(r, want[2*rank+1]) {
			t.Fatalf("rank %d has %v", rank, r)
		}
		seen[[2]int(r.Offset)] = true
	}
	if len(seen) != len(want) || len(p.strides) != 64 || m.Entries[0].Size != 2*6*len(want) {
		t.Errorf("%d pieces in %d strides, of %d bytes", len(seen), len(p.strides), m.Entries[0].Size)
	}
}

// The fuzzer seals its input, since no random change gets past a checksum.
func FuzzManifest(f *testing.F) {
	m, _ := gridManifest(3)
	data, _ := m.Encode()
	f.Add(data[:len(data)-sealSize])
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := DecodeManifest(seal(bytes.Clone(body), manifestMagic))
		if err != nil {
			return
		}
		for _, p := range m.Placements {
			for rank, r := range p.Pieces() {
				if rank >= len(m.Shards) || r.Check(p.Shape) != nil {
					t.Fatalf("rank %d of %d has %v of %v", rank, len(m.Shards), r, p.Shape)
				}
			}
		}
	})
}
