package gomlx

import (
	"fmt"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/tensors"

	"github.com/cairnckpt/cairn/shard"
)

// elementTypes has the types that both GoMLX's host tensors and Cairn have.
var elementTypes = map[dtypes.DType]shard.DType{
	dtypes.Bool: shard.Bool,
	dtypes.Int8: shard.I8, dtypes.Int16: shard.I16, dtypes.Int32: shard.I32, dtypes.Int64: shard.I64,
	dtypes.Uint8: shard.U8, dtypes.Uint16: shard.U16, dtypes.Uint32: shard.U32, dtypes.Uint64: shard.U64,
	dtypes.Float16: shard.F16, dtypes.BFloat16: shard.BF16, dtypes.Float32: shard.F32, dtypes.Float64: shard.F64,
	dtypes.Complex64: shard.C64, dtypes.Complex128: shard.C128,
}

func shapeOf(entry shard.Entry) (shapes.Shape, bool) {
	for theirs, ours := range elementTypes {
		if entry.Kind == shard.KindTensor && entry.DType == ours {
			return shapes.Make(theirs, entry.Shape...), true
		}
	}
	return shapes.Shape{}, false
}

func tensorValue(t *tensors.Tensor) (shard.Value, error) {
	dtype, ok := elementTypes[t.DType()]
	if !ok {
		return shard.Value{}, fmt.Errorf("%w: a tensor of %s cannot be saved", shard.ErrInvalid, t.DType())
	}
	return tensorAs(dtype, t), nil
}

func tensorAs(dtype shard.DType, t *tensors.Tensor) shard.Value {
	data := shard.Device(dtype, dtype.Size(t.Size()), tensorBytes{t}, tensorBytes{t})
	return shard.Replicated(data, t.Shape().Dimensions...)
}

// tensorBytes reaches a tensor's memory a range at a time, as GoMLX exposes it
// only during a callback. It checks no bounds: Cairn stays within the Device's size.
type tensorBytes struct{ tensor *tensors.Tensor }

func (b tensorBytes) ReadAt(p []byte, off int64) (n int, err error) {
	err = b.tensor.ConstBytes(func(data []byte) { n = copy(p, data[off:]) })
	return n, err
}

func (b tensorBytes) WriteAt(p []byte, off int64) (n int, err error) {
	err = b.tensor.MutableBytes(func(data []byte) { n = copy(data[off:], p) })
	return n, err
}
