package format

import (
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/shard"
)

// MaxChunk is the most plain bytes in a chunk.
const MaxChunk = 1 << 20

// Chunk is a range of one part's bytes. It is the unit of checksums, compression and borrowing.
type Chunk struct {
	Sum    Sum   // of the plain bytes, taken as they left the trainer's memory
	At     int   // where in the part's bytes it starts
	Offset int64 // where it starts in the shard that stores it
	Plain  int32 // its size in memory
	Stored int32 // its size after encoding
	Part   int32 // the position of its part in the layout
	Lender int32 // 0 if this shard stores it, and n if Info.Lenders[n-1] does
	Codec  codec.ID
}

// End returns the offset after the chunk's stored bytes.
func (c *Chunk) End() int64 { return c.Offset + int64(c.Stored) }

// Verify checks a chunk's plain bytes against the sum that was taken when it was saved.
func (c *Chunk) Verify(plain []byte) error {
	if Checksum(plain) != c.Sum {
		return corrupt(fmt.Sprintf("the chunk at offset %d fails its checksum", c.Offset))
	}
	return nil
}

func (e *encoder) table(chunks []Chunk) {
	e.uint(len(chunks))
	var prev Chunk
	for i := range chunks {
		c := &chunks[i]
		e.int(int(c.Part - prev.Part))
		e.uint(int(c.Lender))
		e.int(int(c.Offset - prev.End()))
		e.uint(int(c.Codec))
		e.uint(int(c.Stored))
		e.uint(int(c.Plain))
		e.sum(c.Sum)
		prev = *c
	}
}

// extent is the chunks of one part, which are neighbours in the table: the first of them,
// and their number.
type extent struct{ first, n int32 }

// decodeTable fills in x.Chunks and x.extents, and checks that the chunks make
// up exactly the parts.
func (x *Index) decodeTable(section []byte, dataSize int64) error {
	d := newSharingDecoder(section)
	x.Chunks = make([]Chunk, d.count(limit.ShardChunks, 6+len(Sum{})))
	x.extents = make([]extent, len(x.Parts))
	var prev Chunk
	for i := range x.Chunks {
		c := Chunk{
			Part:   prev.Part + int32(d.int(limit.ShardPieces)),
			Lender: int32(d.uint(len(x.Info.Lenders))),
			Offset: prev.End() + int64(d.int(maxNumber/2)),
			Codec:  codec.ID(d.uint(255)),
			Stored: int32(d.uint(MaxChunk)),
			Plain:  int32(d.uint(MaxChunk)),
			Sum:    d.sum(),
		}
		end := dataSize
		if c.Lender > 0 {
			end = x.Info.Lenders[c.Lender-1].Size
		}
		d.require(c.Offset >= 0 && c.End() <= end, "a chunk lies outside its shard")
		d.require(c.Codec.Valid() && c.Plain > 0 && c.Stored <= c.Plain && (c.Codec != codec.Raw || c.Stored == c.Plain), "a chunk has a bad size or codec")
		d.require(c.Part >= 0 && int(c.Part) < len(x.Parts), "a chunk belongs to no part")
		if d.err != nil {
			break
		}
		ext, part := &x.extents[c.Part], &x.Parts[c.Part]
		if ext.n == 0 {
			ext.first = int32(i)
		} else {
			c.At = prev.At + int(prev.Plain)
		}
		d.require(int(ext.first+ext.n) == i, "a part's chunks are apart")
		d.require(part.Kind != shard.KindTensor || int(c.Plain)*8%part.DType.Bits() == 0, "a chunk splits an element")
		ext.n++
		x.Chunks[i] = c
		prev = c
	}
	for i := range x.Parts {
		if p := &x.Parts[i]; p.Kind == shard.KindTensor || p.Region.Count == 0 {
			d.require(x.SizeOf(i) == p.DType.Size(p.Region.Count), "a part's chunks do not add up to it")
		}
	}
	return d.finish()
}
