package format

import (
	"fmt"

	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/shard"
)

// Header says whose shard this is.
type Header struct {
	Location
	Rank, World int
	Step        int64
	MustCommit  bool // the save is pinned or is a retention milestone, so it is never dropped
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
	_, _ = h.Write(layout[:]) // a hash never fails
	for i := range s.Chunks {
		_, _ = h.Write(s.Chunks[i].Sum[:])
	}
	return h.Sum128().Bytes()
}

// StoredIn returns the save and rank of the shard that stores a chunk.
func (s *Shard) StoredIn(c *Chunk) (Location, int) {
	if c.Lender == 0 {
		return s.Location, s.Rank
	}
	lender := s.Info.Lenders[c.Lender-1]
	return Location{s.Run, lender.Save}, lender.Rank
}

// Tail encodes the sections and the footer, which follow dataSize bytes of chunks.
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
	if s.MustCommit {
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
	Content  Sum   // see [Shard.Content]
	dataSize int64 // of the chunks, as they are stored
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

// LikelyParts guesses the number of parts. Most have a chunk, and so take at least 24 bytes of the
// table and 16 of the layout.
func (f *Footer) LikelyParts() int {
	return int(min(f.TableSection().Size/24, f.LayoutSection().Size/16))
}

// DecodeFooter reads the footer from tail, which is the last bytes of a shard of the given
// size. It checks that the shard is of the given save and rank.
func DecodeFooter(save Location, rank int, tail []byte, size int64) (Footer, error) {
	body, err := unseal(tail, shardMagic)
	if err != nil {
		return Footer{}, err
	}
	d := newDecoder(body)
	f := Footer{Size: size}
	f.Run = uuid.UUID(d.sum())
	f.ID = ID{d.fixed(), d.fixed()}
	f.Rank, f.World, f.Step, f.MustCommit = int(d.fixed()), int(d.fixed()), d.fixed(), d.fixed()&1 != 0
	d.require(0 <= f.Rank && f.Rank < f.World && f.World <= limit.Ranks, "its rank or world size is out of range")
	f.dataSize = d.fixed()
	end := f.dataSize
	for i := range f.sections {
		s := Section{Offset: end, Size: d.fixed(), Sum: d.sum()}
		d.require(0 <= s.Offset && s.Offset <= maxShard && 0 <= s.Size && s.Size <= limit.Index, "a section is out of range")
		f.sections[i] = s
		end = s.Offset + s.Size
	}
	f.Content = d.sum()
	d.require(end-f.dataSize <= limit.Index && end+int64(len(body)+sealSize) == size, "it is not the size that its footer says")
	if f.Location != save || f.Rank != rank {
		d.fail("it holds " + f.Shard(f.Rank))
	}
	return f, d.finish()
}
