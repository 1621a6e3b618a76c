package shard

import "context"

// Source is somewhere to load state from: a checkpoint, or safetensors files.
type Source interface {
	// Entries lists the values, sorted by name and then owner. The caller must
	// not change them.
	Entries() []Entry

	// Load fills the state, which may name any subset of the entries in any
	// layout. It may be called many times. It reports every mismatch at once,
	// as [ErrMismatch], before it touches a buffer. After any other error the
	// buffers hold nothing of use.
	//
	// Values may share a buffer, wholly or in part, as tied weights do. If what
	// is stored for them differs there, that is an ErrMismatch too, but it is
	// found only by reading: the buffers have then been written.
	Load(ctx context.Context, state State) error
}

// Entry describes a stored value.
type Entry struct {
	Name  string
	Owner Owner // Shared, or the rank that saved it
	Kind  Kind
	DType DType // of a tensor
	Shape []int // of a tensor
	Size  int   // in bytes
	Attrs map[string]string
}
