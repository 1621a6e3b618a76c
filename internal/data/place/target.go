package place

import (
	"slices"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Target is one buffer of the caller's, waiting for a region of an entry.
type Target struct {
	Entry      int
	Region     region.Region
	Replicated bool // other ranks want the same elements

	data shard.Data
	from shard.DType // the stored type
	tie  *tie        // nil unless another target fills some of data
}

// Direct returns the caller's memory in which all of the stored region src belongs byte for
// byte, or nil if there is no such place. Reading into it takes the place of Put.
func (t *Target) Direct(src region.Region) []byte {
	mem, ok := t.data.Bytes()
	if !ok || t.from != t.data.DType() || t.tie != nil {
		return nil
	}
	for run := range region.Runs(src, t.Region) {
		if run.Len == src.Count {
			return mem[t.from.Size(run.Dst):t.from.Size(run.Dst+run.Len)]
		}
		break
	}
	return nil
}

// Put copies what t wants of the stored region src, whose bytes are in stored,
// and returns the number of elements. Calls for disjoint regions may run at
// once. A target that [Passes] has set to check compares in place of copying.
func (t *Target) Put(src region.Region, stored []byte) (int, error) {
	to, total := t.data.DType(), 0
	mem, inMemory := t.data.Bytes()
	var scratch []byte
	for run := range region.Runs(src, t.Region) {
		total += run.Len
		in := stored[t.from.Size(run.Src):t.from.Size(run.Src+run.Len)]
		at := to.Size(run.Dst)
		if t.from != to && inMemory && t.tie == nil {
			convert(mem[at:], to, in, t.from)
			continue
		}
		if t.from != to {
			scratch = slices.Grow(scratch[:0], to.Size(run.Len))[:to.Size(run.Len)]
			convert(scratch, to, in, t.from)
			in = scratch
		}
		if err := t.accept(in, at); err != nil {
			return total, err
		}
	}
	return total, nil
}

// accept takes the bytes that belong at an offset of t's buffer.
func (t *Target) accept(p []byte, at int) error {
	if t.tie == nil {
		return t.data.CopyFrom(p, at)
	}
	shared := min(max(t.tie.shared-at, 0), len(p))
	switch {
	case t.tie.check && shared > 0:
		return t.tie.compare(t.data, p[:shared], at)
	case !t.tie.check && shared < len(p):
		return t.data.CopyFrom(p[shared:], at+shared)
	}
	return nil
}
