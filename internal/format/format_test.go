package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

const sampleData = 40 // bytes of chunks before the sample's tail

func sampleShard() *Shard {
	layout := NewLayoutEncoder(2)
	layout.Add(&Part{Name: "cursor", PerRank: true, Kind: shard.KindJSON, Region: region.Region{Count: 1}})
	layout.Add(&Part{
		Name: "w", Kind: shard.KindTensor, DType: shard.F32, Shape: []int{8, 4}, Attrs: map[string]string{"trainable": "true"},
		Region: region.Region{Offset: []int{4, 0}, Shape: []int{4, 4}, Skip: 2, Count: 12},
	})
	return &Shard{
		Header: Header{Location: Location{uuid.UUID{1}, ID{2, 3}}, Rank: 1, World: 2, Step: -7, Keep: true},
		Layout: layout.Bytes(),
		Chunks: []Chunk{
			{Part: 1, Plain: 32, Stored: 32, Sum: Sum{1}},
			{Part: 1, At: 32, Plain: 16, Stored: 9, Lender: 1, Offset: 700, Codec: codec.Planes, Sum: Sum{2}},
			{Part: 0, Plain: 8, Stored: 8, Offset: 32, Sum: Sum{3}},
		},
		Info: Info{
			Size: 56, Base: ID{2, 2}, Lenders: []Lender{{ID{1, 9}, 1, 1000, 900}},
			Objects: []ObjectSize{{"cursor", true, 8}}, Witnesses: []Witness{{"w", Sum{4}, Sum{5}}},
			Labels: Labels{Metadata: map[string]string{"k": "\xff"}, Metrics: map[string]float64{"loss": math.Inf(1)}, Pin: "p", Origin: "o"},
		},
	}
}

func readIndex(file []byte) (*Index, error) {
	f, err := DecodeFooter(sampleShard().Location, 1, file, int64(len(file)))
	if err != nil {
		return nil, err
	}
	var sections [3][]byte
	for i, s := range f.sections {
		sections[i] = file[s.Offset:][:s.Size]
		if Checksum(sections[i]) != s.Sum {
			return nil, corrupt("a section fails its checksum")
		}
	}
	info, err := DecodeInfo(sections[2])
	if err != nil {
		return nil, err
	}
	return DecodeIndex(&f, sections[0], sections[1], info)
}

func encodeShard(tb testing.TB, s *Shard) []byte {
	tail, err := s.Tail(sampleData)
	if err != nil {
		tb.Fatal(err)
	}
	return append(make([]byte, sampleData), tail...)
}

func TestShardRoundTrip(t *testing.T) {
	x, err := readIndex(encodeShard(t, sampleShard()))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(*sampleShard(), x.Shard, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	if r := x.RegionOf(x.ChunkAt(1, 32)); r.Skip != 10 || r.Count != 4 {
		t.Errorf("the second chunk holds %+v", r)
	}
}

func TestAShardThatContradictsItselfIsCorrupt(t *testing.T) {
	for name, spoil := range map[string]func(*Shard){
		"another run's":        func(s *Shard) { s.Run = uuid.UUID{9} },
		"too many ranks":       func(s *Shard) { s.World = 1 << 30 },
		"a chunk past the end": func(s *Shard) { s.Chunks[0].Offset = 9 },
		"a huge chunk":         func(s *Shard) { s.Chunks[2].Plain, s.Chunks[2].Codec = 1<<30, codec.Zstd },
		"a missing chunk":      func(s *Shard) { s.Chunks = s.Chunks[1:] },
		"an unknown source":    func(s *Shard) { s.Info.Lenders = nil },
		"an unknown part":      func(s *Shard) { s.Chunks[2].Part = 2 },
		"half an element":      func(s *Shard) { s.Chunks[0].Plain, s.Chunks[0].Stored, s.Chunks[1].Plain = 30, 30, 18 },
	} {
		s := sampleShard()
		spoil(s)
		if _, err := readIndex(encodeShard(t, s)); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestANewerFormatIsNotDamage(t *testing.T) {
	const version, features = 28, 24 // from the end
	for _, field := range []int{version, features} {
		file := encodeShard(t, sampleShard())
		end := len(file)
		file[end-field]++
		if _, err := readIndex(file); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("a flipped bit gives %v", err)
		}
		sealed := file[end-sealSize-int(binary.LittleEndian.Uint32(file[end-sealSize:])) : end-8]
		binary.LittleEndian.PutUint64(file[end-8:], xxh3.Hash(sealed))
		if _, err := readIndex(file); !errors.Is(err, fault.ErrNewerFormat) || errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("a newer format gives %v", err)
		}
	}
}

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

// The fuzzers work on sections, since no random change gets past a checksum.

func FuzzIndex(f *testing.F) {
	s := sampleShard()
	var table, info encoder
	table.table(s.Chunks)
	info.info(&s.Info)
	f.Add(s.Layout, []byte(table), []byte(info))
	f.Fuzz(func(t *testing.T, layout, table, info []byte) {
		x := &Index{Shard: Shard{Header: s.Header, Layout: layout}}
		var errInfo, errLayout error
		x.Info, errInfo = DecodeInfo(info)
		x.Parts, errLayout = DecodeLayout(nil, layout)
		if errInfo != nil || errLayout != nil || x.decodeTable(table, sampleData) != nil {
			return
		}
		for i, c := range x.Chunks {
			if p := &x.Parts[c.Part]; p.Kind == shard.KindTensor && x.RegionOf(i).Check(p.Shape) != nil || x.ChunkAt(int(c.Part), c.At) != i {
				t.Fatalf("chunk %d is outside its part", i)
			}
		}
		if again, err := readIndex(encodeShard(t, &x.Shard)); err != nil || !cmp.Equal(again.Chunks, x.Chunks) {
			t.Fatalf("it does not survive encoding: %v", err)
		}
	})
}

func FuzzFooter(f *testing.F) {
	file := encodeShard(f, sampleShard())
	body, _ := unseal(file, shardMagic)
	front := file[:len(file)-len(body)-sealSize]
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := readIndex(append(bytes.Clone(front), seal(bytes.Clone(body), shardMagic)...)); err != nil && !errors.Is(err, fault.ErrCorrupt) {
			t.Fatalf("it read outside the file: %v", err)
		}
	})
}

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

func FuzzNames(f *testing.F) {
	for _, name := range []string{"3-17", "03-17", "rank-4.shard", "rank-+4.shard", "0-3,7", "7,0"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if id, ok := ParseID(name); ok && id.String() != name {
			t.Errorf("%q is a second spelling of %s", name, id)
		}
		if rank, ok := ParseShardFile(name); ok && (rank < 0 || ShardFile(rank) != name) {
			t.Errorf("%q is a second spelling of rank %d", name, rank)
		}
		var ranks, again Ranks
		if ranks.UnmarshalText([]byte(name)) == nil && (again.UnmarshalText([]byte(ranks.String())) != nil || !cmp.Equal(ranks, again)) {
			t.Errorf("%q becomes %s", name, again)
		}
	})
}
