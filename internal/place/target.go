package place

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/cairnckpt/cairn/internal/region"
	"github.com/cairnckpt/cairn/shard"
)

// Target is one buffer of the caller's, waiting for a region of an entry.
type Target struct {
	Entry      int
	Region     region.Region
	Replicated bool // other ranks want the same elements

	data shard.Data
	from shard.DType
}

// Direct returns the caller's memory that the stored region src maps onto byte
// for byte, or nil. Reading into it takes the place of Put.
func (t *Target) Direct(src region.Region) []byte {
	mem, ok := t.data.Bytes()
	if !ok || t.from != t.data.DType() {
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
// once.
func (t *Target) Put(src region.Region, stored []byte) (int, error) {
	to, total := t.data.DType(), 0
	mem, inMemory := t.data.Bytes()
	var scratch []byte
	for run := range region.Runs(src, t.Region) {
		total += run.Len
		in := stored[t.from.Size(run.Src):t.from.Size(run.Src+run.Len)]
		at := to.Size(run.Dst)
		if t.from != to && inMemory {
			convert(mem[at:], to, in, t.from)
			continue
		}
		if t.from != to {
			scratch = slices.Grow(scratch[:0], to.Size(run.Len))[:to.Size(run.Len)]
			convert(scratch, to, in, t.from)
			in = scratch
		}
		if err := t.data.CopyFrom(in, at); err != nil {
			return total, err
		}
	}
	return total, nil
}

// Passes groups targets so that no two in a group share memory, as tied weights
// do. Fill the groups one after another. Each keeps the order of targets.
func Passes(targets []Target) [][]Target {
	type extent struct {
		start, end uintptr
		target     int
	}
	extents := make([]extent, 0, len(targets))
	for i := range targets {
		if mem, ok := targets[i].data.Bytes(); ok {
			start := uintptr(unsafe.Pointer(unsafe.SliceData(mem)))
			extents = append(extents, extent{start, start + uintptr(len(mem)), i})
		}
	}
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })

	passOf := make([]int, len(targets))
	ends := []uintptr{0} // of the last extent in each pass
	for _, e := range extents {
		pass := slices.IndexFunc(ends, func(end uintptr) bool { return end <= e.start })
		if pass < 0 {
			pass, ends = len(ends), append(ends, 0)
		}
		passOf[e.target], ends[pass] = pass, e.end
	}
	if len(ends) == 1 {
		return [][]Target{targets}
	}
	passes := make([][]Target, len(ends))
	for i, pass := range passOf {
		passes[pass] = append(passes[pass], targets[i])
	}
	return passes
}
