package format

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

const sampleData = 40 // bytes of chunks before the sample's tail

func sampleShard() *Shard {
	layout := NewLayoutEncoder(2)
	layout.Add(Part{"cursor", &Form{PerRank: true, Kind: shard.KindJSON, Region: region.Region{Count: 1}}})
	layout.Add(Part{"w", &Form{
		Kind: shard.KindTensor, DType: shard.F32, Shape: []int{8, 4}, Attrs: map[string]string{"trainable": "true"},
		Region: region.Region{Offset: []int{4, 0}, Shape: []int{4, 4}, Skip: 2, Count: 12},
	}})
	return &Shard{
		Header: Header{Location: Location{uuid.UUID{1}, ID{2, 3}}, Rank: 1, World: 2, Step: -7, MustCommit: true},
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
		"an unknown lender":    func(s *Shard) { s.Info.Lenders = nil },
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
