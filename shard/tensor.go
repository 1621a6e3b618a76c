package shard

import "unsafe"

// AllRanks is the [Piece.Replicas] of a piece that every rank holds.
const AllRanks = -1

// Piece is the part of a tensor that one buffer holds: a box, or a row-major
// range inside a box. Over all ranks, the saved pieces of a tensor must cover
// it exactly once. A restore may ask for any pieces.
type Piece struct {
	Data   Data
	Offset []int // the box's first element; nil is the origin
	Shape  []int // the box's extent; nil is the whole tensor

	// Flat says that Data holds only a range of the box, as in ZeRO and FSDP:
	// as many elements as it has, after the first Skip.
	Flat bool
	Skip int

	// Replicas is the number of ranks that hold this same piece, and Replica
	// is this rank's place among them, from 0. They share the writing, so the
	// piece is stored once. Zero means that only this rank holds it.
	Replica, Replicas int
}

// Tensor describes a tensor of the given whole shape, of which this rank holds
// the given pieces.
func Tensor(shape []int, pieces ...Piece) Value {
	return Value{Kind: KindTensor, Shape: shape, Pieces: pieces}
}

// Replicated describes a tensor that is whole and equal on every rank. It is
// stored once. With no shape it is a scalar.
func Replicated(data Data, shape ...int) Value {
	return Tensor(shape, Piece{Data: data, Replicas: AllRanks})
}

// Slice describes a replicated one-dimensional tensor.
func Slice[T Element](s []T) Value { return Replicated(Mem(s), len(s)) }

// Scalar describes a replicated number.
func Scalar[T Element](p *T) Value {
	if p == nil {
		return Replicated(Mem[T](nil))
	}
	return Replicated(Mem(unsafe.Slice(p, 1)))
}

// Rows describes a tensor that is split along its first dimension. This rank
// holds the rows in data, which may be none, starting at row first.
func Rows(data Data, first int, shape ...int) Value {
	if len(shape) == 0 {
		return Tensor(shape, Piece{Data: data, Offset: []int{first}})
	}
	offset, box := make([]int, len(shape)), append([]int{0}, shape[1:]...)
	offset[0] = first
	if row := volume(shape[1:]); row > 0 {
		box[0] = data.dtype.Len(data.size) / row
	}
	return Tensor(shape, Piece{Data: data, Offset: offset, Shape: box})
}

// Param is one tensor in a flat buffer.
type Param struct {
	Name  string
	Shape []int // of the whole tensor
	// The box of it that the buffer holds, under tensor parallelism. Nil is
	// the whole tensor.
	Offset, Box []int
}

// FlatState describes one rank's slice of a ZeRO or FSDP buffer, in which
// params lie end to end. The slice starts at element start of the buffer.
// Elements past the last param are padding, and are neither saved nor restored.
func FlatState(data Data, start int, params []Param) State {
	state := make(State, len(params))
	held := data.dtype.Len(data.size)
	at := -start // where the next param begins, as an index into data
	for _, p := range params {
		n := volume(p.Shape)
		if p.Box != nil {
			n = volume(p.Box)
		}
		n = max(n, 0)
		from, to := min(max(at, 0), held), min(max(at+n, 0), held)
		piece := Piece{Offset: p.Offset, Shape: p.Box, Flat: true}
		if from < to {
			piece.Skip = from - at
		}
		onBytes := from*data.dtype.Bits()%8 == 0 && to*data.dtype.Bits()%8 == 0
		if start >= 0 && held >= 0 && data.dtype.Size(held) == data.size && onBytes {
			piece.Data = data.slice(from, max(from, to))
		} else {
			piece.Data, piece.Skip = data, -1 // so that the call that uses it gives ErrInvalid
		}
		state[p.Name] = Tensor(p.Shape, append(state[p.Name].Pieces, piece)...)
		at += n
	}
	return state
}

func volume(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}
