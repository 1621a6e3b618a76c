package format

import (
	"fmt"
	"sort"

	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Header says whose shard this is.
type Header struct {
	Location
	Rank, World int
	Step        int64
	Keep        bool // pinned or a retention milestone, so never skipped
}

// Shard is everything in a shard but the bytes of its chunks. It is stored as
//
//	chunks | layout | table | info | footer
type Shard struct {
	Header
	Layout []byte // from a LayoutEncoder
	Chunks []Chunk
	Info   Info
}

// Content identifies the state in a shard, however it is stored: a spool file
// and its upload have the same.
func (s *Shard) Content() Sum { return s.content(Checksum(s.Layout)) }

func (s *Shard) content(layout Sum) Sum {
	h := xxh3.New()
	_, _ = h.Write(layout[:]) // a hash takes all it is given
	for i := range s.Chunks {
		_, _ = h.Write(s.Chunks[i].Sum[:])
	}
	return h.Sum128().Bytes()
}

// Tail encodes what follows dataSize bytes of chunks.
func (s *Shard) Tail(dataSize int64) ([]byte, error) {
	e := append(make(encoder, 0, len(s.Layout)+32*len(s.Chunks)+1024), s.Layout...)
	e.table(s.Chunks)
	tableEnd := len(e)
	e.info(&s.Info)
	if len(e) > limit.Index || len(s.Chunks) > limit.ShardChunks {
		return nil, fmt.Errorf("%w: a rank is limited to %d chunks and an index of %d bytes", shard.ErrInvalid, limit.ShardChunks, limit.Index)
	}

	var f encoder
	var flags int64
	if s.Keep {
		flags = 1
	}
	f.sum(Sum(s.Run))
	for _, n := range []int64{s.ID.Generation, s.ID.Seq, int64(s.Rank), int64(s.World), s.Step, flags, dataSize} {
		f.fixed(n)
	}
	var sums [3]Sum
	for i, section := range [][]byte{s.Layout, e[len(s.Layout):tableEnd], e[tableEnd:]} {
		sums[i] = Checksum(section)
		f.fixed(int64(len(section)))
		f.sum(sums[i])
	}
	f.sum(s.content(sums[0]))
	return append(e, seal(f, shardMagic)...), nil
}

// Footer is the fixed end of a shard.
type Footer struct {
	Header
	Size     int64 // of the whole shard
	Content  Sum
	dataSize int64
	sections [3]Section
}

// FooterSize is the stored size of a footer, with its seal.
const FooterSize = 160 + sealSize

// Section is where one of a shard's three sections lies, and its checksum.
type Section struct {
	Offset, Size int64
	Sum          Sum
}

// LayoutSection locates the list of the shard's parts.
func (f *Footer) LayoutSection() Section { return f.sections[0] }

// TableSection locates the list of the shard's chunks.
func (f *Footer) TableSection() Section { return f.sections[1] }

// InfoSection locates the shard's [Info].
func (f *Footer) InfoSection() Section { return f.sections[2] }

// LayoutSum changes when the shard's layout does.
func (f *Footer) LayoutSum() Sum { return f.LayoutSection().Sum }

// DecodeFooter reads the footer with which tail, the end of a shard of the
// given size, ends. It checks that the shard is of the given save and rank.
func DecodeFooter(save Location, rank int, tail []byte, size int64) (Footer, error) {
	body, err := unseal(tail, shardMagic)
	if err != nil {
		return Footer{}, err
	}
	d := newDecoder(body)
	f := Footer{Size: size}
	f.Run = uuid.UUID(d.sum())
	f.ID = ID{d.fixed(), d.fixed()}
	f.Rank, f.World, f.Step, f.Keep = int(d.fixed()), int(d.fixed()), d.fixed(), d.fixed()&1 != 0
	d.require(0 <= f.Rank && f.Rank < f.World && f.World <= limit.Ranks, "its rank or world size is out of range")
	f.dataSize = d.fixed()
	end := f.dataSize
	for i := range f.sections {
		s := Section{Offset: end, Size: d.fixed(), Sum: d.sum()}
		d.require(0 <= s.Offset && s.Offset <= maxShard && 0 <= s.Size && s.Size <= limit.Index, "a section is out of range")
		f.sections[i], end = s, s.Offset+s.Size
	}
	f.Content = d.sum()
	d.require(end-f.dataSize <= limit.Index && end+int64(len(body)+sealSize) == size, "it is not the size that its footer says")
	if f.Location != save || f.Rank != rank {
		d.fail("it holds " + f.Shard(f.Rank))
	}
	return f, d.finish()
}

// Index is a decoded shard.
type Index struct {
	Shard
	Parts   []Part // in name order
	extents []extent
}

// DecodeIndex builds a shard's index from sections that have passed their checksums.
func DecodeIndex(f *Footer, layout, table []byte, info Info) (*Index, error) {
	x := &Index{Shard: Shard{Header: f.Header, Layout: layout, Info: info}}
	var err error
	// Each part has a chunk of about this size in the table, or next to none.
	x.Parts, err = DecodeLayout(make([]Part, 0, min(len(table)/24, len(layout)/16)), layout)
	if err == nil {
		err = x.decodeTable(table, f.dataSize)
	}
	if err != nil {
		return nil, err
	}
	if x.content(f.LayoutSum()) != f.Content {
		return nil, corrupt("its index is not the one that its footer describes")
	}
	return x, nil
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
	return ext.first, ext.first + ext.n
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

// Holder returns the save and rank of the shard that stores a chunk.
func (s *Shard) Holder(c *Chunk) (Location, int) {
	if c.Lender == 0 {
		return s.Location, s.Rank
	}
	source := s.Info.Lenders[c.Lender-1]
	return Location{s.Run, source.Save}, source.Rank
}
