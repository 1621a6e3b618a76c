package pack

import (
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Size returns how many bytes of a state's tensors this rank would write. It calls none of
// the state's functions, so it cannot count objects. It passes over what [New] would refuse.
func Size(state shard.State, opts Options) (size int64) {
	for name, v := range state {
		for i := range v.Pieces {
			size += int64(opts.sizeOfPiece(name, &v, i))
		}
	}
	return size
}

func (o Options) sizeOfPiece(name string, v *shard.Value, i int) int {
	piece := &v.Pieces[i]
	nth, of, err := o.replicaOf(piece, v.Owner != shard.Shared)
	if err != nil || of == 1 {
		return max(piece.Data.Size(), 0)
	}
	r, err := place.Region(v, i)
	if err != nil {
		return 0
	}
	dtype := piece.Data.DType()
	turn := turnOf(nth, of, pieceKey(format.Part{Name: name, Form: &format.Form{Shape: v.Shape, Region: r}}))
	_, n := share(r.Count, chunkElements(dtype, o.ChunkSize), turn, of)
	return dtype.Size(n)
}
