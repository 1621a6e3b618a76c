package format

import (
	"math"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

// Info is the section that a commit reads of every shard. The commit needs nothing more from a
// shard whose layout it has seen before.
type Info struct {
	Size      int64 // of the plain bytes of all chunks
	Base      ID    // the checkpoint in whose index it found chunks to borrow, or zero
	Lenders   []Lender
	Objects   []ObjectSize
	Witnesses []Witness
	Labels    Labels
	Stamp     Stamp   // it is stored as a witness
	NaN       NaNScan // so is this; a shard in the spool has none
}

// Lender is an older shard that holds borrowed chunks.
type Lender struct {
	Save ID
	Rank int
	Size int64 // of that shard
	// Share is how many of the lender's stored bytes count as this rank's when it decides
	// whether borrowing is worth keeping the lender. That is all of them, unless the world
	// size has changed and several ranks now borrow from it.
	Share int64
}

// ObjectSize is the size of an object that the shard holds. It is not in the
// layout, which would then change with every save.
type ObjectSize struct {
	Name    string
	PerRank bool
	Size    int
}

// Witness is the checksum of one rank's copy of something replicated. A save is refused if two
// witnesses have the same Name and Piece, and different sums. A [Call] and each [Sample] are
// stored in witnesses too, which is how they fit in format 1.
type Witness struct {
	Name  string
	Piece Sum // tells the pieces of one tensor apart
	Sum   Sum
}

// Labels are what the job says about a save.
type Labels struct {
	Metadata map[string]string
	Metrics  map[string]float64
	Pin      string // pins the checkpoint under this name as it commits
	Origin   string // of a copy: the run and id of the original
	// History is the generation in which this line of training started over, or 0 if it is the
	// run's first. It is stored as a witness.
	History int64
}

func (e *encoder) info(info *Info) {
	e.uint(int(info.Size))
	e.id(info.Base)
	e.uint(len(info.Lenders))
	for _, l := range info.Lenders {
		e.id(l.Save)
		e.uints([]int{l.Rank, int(l.Size), int(l.Share)})
	}
	e.uint(len(info.Objects))
	for _, o := range info.Objects {
		e.string(o.Name)
		e.bool(o.PerRank)
		e.uint(o.Size)
	}
	witnesses := info.Stamp.appendTo(info.appendNotes(info.Witnesses))
	e.uint(len(witnesses))
	for _, w := range witnesses {
		e.string(w.Name)
		e.sum(w.Piece)
		e.sum(w.Sum)
	}
	e.strings(info.Labels.Metadata)
	encodeMap(e, info.Labels.Metrics, func(x float64) { e.fixed(int64(math.Float64bits(x))) })
	e.string(info.Labels.Pin)
	e.string(info.Labels.Origin)
}

// maxShard bounds the size of a shard, so that sums over ranks cannot overflow.
const maxShard = 2 * limit.ShardChunks * MaxChunk

// DecodeInfo reads an info section that has passed its checksum.
func DecodeInfo(section []byte) (Info, error) {
	d := newDecoder(section)
	info := Info{Size: int64(d.uint(maxShard)), Base: d.id()}
	info.Lenders = make([]Lender, d.count(limit.ShardChunks, 5))
	for i := range info.Lenders {
		info.Lenders[i] = Lender{Save: d.id(), Rank: d.uint(limit.Ranks - 1), Size: int64(d.uint(maxShard)), Share: int64(d.uint(maxShard))}
	}
	info.Objects = make([]ObjectSize, d.count(limit.ShardPieces, 3))
	for i := range info.Objects {
		info.Objects[i] = ObjectSize{Name: d.string(limit.NameBytes), PerRank: d.bool(), Size: d.uint(maxShard)}
	}
	info.Witnesses = make([]Witness, d.count(2*limit.ShardPieces, 1+2*len(Sum{})))
	for i := range info.Witnesses {
		info.Witnesses[i] = Witness{Name: d.string(limit.NameBytes), Piece: d.sum(), Sum: d.sum()}
	}
	info.Witnesses, info.Stamp = d.cutStamp(info.Witnesses)
	info.Labels = Labels{
		Metadata: d.strings(limit.Metadata),
		Metrics:  decodeMap(d, limit.Metrics, d.float),
		Pin:      d.string(limit.NameBytes),
		Origin:   d.string(limit.NameBytes),
	}
	info.takeNotes()
	return info, d.finish()
}
