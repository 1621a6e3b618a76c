package format

import (
	"sort"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Index is the three sections of a shard, decoded and checked against each other.
type Index struct {
	Shard
	Parts   []Part   // in name order
	extents []extent // by part
}

// DecodeIndex builds a shard's index from sections that have passed their checksums.
func DecodeIndex(f *Footer, layout, table []byte, info Info) (*Index, error) {
	x := &Index{Shard: Shard{Header: f.Header, Layout: layout, Info: info}}
	parts, err := DecodeLayout(make([]Part, 0, f.LikelyParts()), layout)
	if err != nil {
		return nil, err
	}
	x.Parts = parts
	if err := x.decodeTable(table, f.dataSize); err != nil {
		return nil, err
	}
	if x.content(f.LayoutSum()) != f.Content {
		return nil, corrupt("its index is not the one that its footer describes")
	}
	return x, nil
}

// DTypes returns the type of each part.
func (x *Index) DTypes() []shard.DType {
	dtypes := make([]shard.DType, len(x.Parts))
	for i := range x.Parts {
		dtypes[i] = x.Parts[i].DType
	}
	return dtypes
}

// PartsNamed returns the range of parts that belong to a value.
func (x *Index) PartsNamed(name string) (first, end int) {
	first = sort.Search(len(x.Parts), func(i int) bool { return x.Parts[i].Name >= name })
	for end = first; end < len(x.Parts) && x.Parts[end].Name == name; {
		end++
	}
	return first, end
}

// ChunksOf returns the range of chunks that make up a part.
func (x *Index) ChunksOf(part int) (first, end int) {
	ext := x.extents[part]
	return int(ext.first), int(ext.first + ext.n)
}

// SizeOf returns the plain bytes of a part's chunks.
func (x *Index) SizeOf(part int) int {
	first, end := x.ChunksOf(part)
	if first == end {
		return 0
	}
	return x.Chunks[end-1].At + int(x.Chunks[end-1].Plain)
}

// ChunkAt returns the chunk of a part that starts at the given byte.
func (x *Index) ChunkAt(part, at int) int {
	first, end := x.ChunksOf(part)
	return first + sort.Search(end-first, func(i int) bool { return x.Chunks[first+i].At >= at })
}

// RegionOf returns the elements that a chunk of a tensor holds.
func (x *Index) RegionOf(chunk int) region.Region {
	c := &x.Chunks[chunk]
	p := &x.Parts[c.Part]
	return p.Region.Slice(p.DType.Len(c.At), p.DType.Len(int(c.Plain)))
}
