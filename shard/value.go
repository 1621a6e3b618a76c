package shard

import (
	"errors"
	"io"
	"maps"
)

var (
	// ErrInvalid means that a value contradicts itself or exceeds a limit.
	ErrInvalid = errors.New("invalid state")
	// ErrMismatch means that a state asks for a name, shape or type that the
	// source does not hold, in which case no buffer has been touched. It also
	// reports values that share a buffer and were stored with different bytes:
	// see [Source].
	ErrMismatch = errors.New("state does not match the checkpoint")
)

// State names the values that one rank saves or restores. A name is opaque,
// and is never used as a path.
type State map[string]Value

// Kind says how a value is encoded.
type Kind string

// The kinds of value.
const (
	KindTensor Kind = "tensor"
	KindJSON   Kind = "json"
	KindBinary Kind = "binary"
	KindStream Kind = "stream"
)

// Value is a tensor or an object. Build one with this package's functions; the
// fields are exported for implementers of [Source].
type Value struct {
	Kind  Kind
	Owner Owner
	Attrs map[string]string // saved with the value; read them from its Entry

	// Check, if it is set, is called before the value is saved or loaded. Its error says why
	// the value is invalid.
	Check func() error
	// Compare has a save refused unless every rank's copy of the value is equal.
	Compare bool

	// A tensor has these.
	Shape         []int   // of the whole tensor, over all ranks
	Pieces        []Piece // what this rank holds of it
	Convert       bool    // see Converted
	SparseUpdates bool    // see SparseUpdates

	// An object has these. If the writer or the reader has a method Warn(string), they may
	// call it to say what they cannot keep.
	Save func(io.Writer) error
	Load func(io.Reader) error
}

// WithAttr returns v with one more attribute: a small string, such as a
// framework's "trainable" flag, on which all ranks agree.
func (v Value) WithAttr(key, value string) Value {
	attrs := map[string]string{}
	maps.Copy(attrs, v.Attrs)
	attrs[key] = value
	v.Attrs = attrs
	return v
}

// Converted lets a float tensor be loaded from one saved as another float type
// (F64, F32, F16, BF16, F8E4M3 or F8E5M2), rounding to nearest even. What
// is too large becomes infinite, or NaN in F8E4M3, which has no infinity.
//
// It converts bits only. An FP8 model usually keeps a scale beside each tensor, such as
// "weight_scale_inv", which the caller must load and apply. A load that converts such a
// tensor and leaves its scale out logs a warning.
func Converted(v Value) Value {
	v.Convert = true
	return v
}

// SparseUpdates says that few of a tensor's rows change between saves, as in an embedding table.
// Cairn then compares it with the last checkpoint in steps of 8 KiB, not 1 MiB, and uploads the
// steps that differ. They are longer on a rank that has over 2 GiB of such tensors. In a long run,
// saves also gather up the changes of older ones, which makes the average a few times as large.
//
// It is only a hint, and does nothing for a value that is not a tensor. If it is wrong, saves are a
// little slower and 0.3% larger. The save in which it comes or goes uploads the whole tensor. Ranks
// need not agree on it, and a restore needs none.
func SparseUpdates(v Value) Value {
	v.SparseUpdates = true
	return v
}

// Owner says whose a value is: the whole job's, or one rank's.
type Owner int

const (
	// Shared is the owner of a value that all ranks hold together.
	Shared Owner = 0
	// Self stands for the rank that is saving or restoring.
	Self Owner = -1
)

// Rank returns the owner that stands for the given rank of the saving job.
func Rank(rank int) Owner {
	if rank < 0 {
		return Self - 1 // matches nothing
	}
	return Owner(rank + 1)
}

// Rank returns the rank that o stands for, if it names one.
func (o Owner) Rank() (int, bool) { return int(o) - 1, o > 0 }

// PerRank marks a value that differs between ranks, such as an RNG. Each rank
// saves its own and gets its own back. After the world size has changed there
// is no "own", and restoring it is an [ErrMismatch]: use [FromRank].
func PerRank(v Value) Value {
	v.Owner = Self
	return v
}

// FromRank loads the [PerRank] value that the given rank saved.
func FromRank(rank int, v Value) Value {
	v.Owner = Rank(rank)
	return v
}
