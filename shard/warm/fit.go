package warm

import (
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// fit describes a value's buffers as pieces of a stored tensor of another shape. It reports
// whether the two have different elements.
func fit(v shard.Value, e *shard.Entry, allowResize bool) (_ shard.Value, cut bool, err error) {
	if v.Kind != shard.KindTensor || e.Kind != shard.KindTensor || slices.Equal(v.Shape, e.Shape) {
		return v, false, nil
	}
	if err := region.CheckShape(v.Shape); err != nil {
		return v, false, fmt.Errorf("%w: %w", shard.ErrInvalid, err)
	}
	refit := overlap
	mismatch := fmt.Errorf("%w: it has the shape %v, and the source's %.200q has %v", shard.ErrMismatch, v.Shape, e.Name, e.Shape)
	switch {
	case len(v.Shape) == 1 && v.Shape[0] == region.Volume(e.Shape):
		refit = flat
	case len(e.Shape) == 1 && len(v.Shape) > 1:
		return v, false, fmt.Errorf("%w; the source's is flat, so describe this one as flat too", mismatch)
	case len(v.Shape) != len(e.Shape):
		return v, false, fmt.Errorf("%w; give it as many dimensions, as with the tag shape=Rows*Cols", mismatch)
	case len(v.Shape) == 2 && v.Shape[0] == e.Shape[1] && v.Shape[1] == e.Shape[0]:
		return v, false, fmt.Errorf("%w, so it is probably transposed; load it into a buffer of that shape, and transpose that", mismatch)
	case !allowResize:
		return v, false, fmt.Errorf("%w; AllowResize loads the part that both have", mismatch)
	case e.DType.Bits()%8 != 0:
		return v, false, fmt.Errorf("%w; a tensor of %s cannot be cut", mismatch, e.DType)
	default:
		cut = true
	}
	fitted := v
	fitted.Shape, fitted.Pieces = e.Shape, nil
	for i, piece := range v.Pieces {
		held, err := place.Region(&v, i)
		if err != nil {
			return v, false, fmt.Errorf("%w: %w", shard.ErrInvalid, err)
		}
		data, at := refit(piece.Data, held, e.Shape)
		piece.Data, piece.Offset, piece.Shape, piece.Flat, piece.Skip = data, at.Offset, at.Shape, true, at.Skip
		fitted.Pieces = append(fitted.Pieces, piece)
	}
	return fitted, cut, nil
}

// flat places a range of a flat tensor in one of the given shape.
func flat(data shard.Data, held region.Region, shape []int) (shard.Data, region.Region) {
	return data, region.Whole(shape).Slice(held.Offset[0]+held.Skip, held.Count)
}

// overlap returns the elements of a piece that a tensor of the given shape has too, and a view
// of the piece's buffer in which they lie end to end.
func overlap(data shard.Data, held region.Region, shape []int) (shard.Data, region.Region) {
	var box region.Region
	for d, n := range shape {
		first := min(held.Offset[d], n)
		box.Offset, box.Shape = append(box.Offset, first), append(box.Shape, min(held.Shape[d], n-first))
	}
	box.Count = region.Volume(box.Shape)
	// The piece is a range of its own box, so what it has of this smaller box is a range too.
	first, end := box.Count, 0
	for run := range region.Runs(box, held) {
		first, end = min(first, run.Src), run.Src+run.Len
	}
	both := box.Slice(first, max(end-first, 0))
	return shard.Device(data.DType(), data.DType().Size(both.Count), nil, scatter{data, both, held}), both
}

// scatter writes the elements of one region to where they lie in the buffer of another.
type scatter struct {
	buffer   shard.Data
	from, to region.Region
}

func (s scatter) WriteAt(p []byte, off int64) (int, error) {
	t := s.buffer.DType()
	for run := range region.Runs(s.from.Slice(t.Len(int(off)), t.Len(len(p))), s.to) {
		if err := s.buffer.CopyFrom(p[t.Size(run.Src):t.Size(run.Src+run.Len)], t.Size(run.Dst)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
