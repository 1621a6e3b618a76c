// Package region is the geometry of tensor pieces: how two of them overlap, and
// whether a set of them covers a tensor. It counts elements, never bytes.
package region

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

// Region is some elements of a tensor: a box within the tensor, and a range of that box's
// elements in row-major order. Its slices are shared, and never changed.
type Region struct {
	Offset, Shape []int // the box
	Skip, Count   int   // the range
}

// Whole returns all of a tensor.
func Whole(shape []int) Region {
	return Region{Offset: make([]int, len(shape)), Shape: shape, Count: Volume(shape)}
}

// Volume returns the number of elements in a shape that passes CheckShape.
func Volume(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// CheckShape returns an error unless a tensor can have this shape.
func CheckShape(shape []int) error {
	if len(shape) > limit.Dimensions {
		return fmt.Errorf("%d dimensions are over the limit of %d", len(shape), limit.Dimensions)
	}
	n := 1
	for _, d := range shape {
		if d < 0 {
			return fmt.Errorf("shape %v has a negative dimension", shape)
		}
		if d > limit.Elements/n {
			return fmt.Errorf("shape %v is over the limit of %d elements", shape, limit.Elements)
		}
		n *= max(d, 1)
	}
	return nil
}

// Check returns an error unless r lies inside a tensor whose shape passes CheckShape.
// The other functions of this package need regions that do.
func (r Region) Check(shape []int) error {
	if len(r.Offset) != len(shape) || len(r.Shape) != len(shape) {
		return fmt.Errorf("a piece of shape %v at %v does not have the dimensions of %v", r.Shape, r.Offset, shape)
	}
	for d, n := range shape {
		if r.Offset[d] < 0 || r.Shape[d] < 0 || r.Offset[d] > n-r.Shape[d] {
			return fmt.Errorf("a piece of shape %v at %v is not inside %v", r.Shape, r.Offset, shape)
		}
	}
	if r.Skip < 0 || r.Count < 0 || r.Skip > Volume(r.Shape)-r.Count {
		return fmt.Errorf("%d elements after the first %d are not inside a piece of shape %v", r.Count, r.Skip, r.Shape)
	}
	return nil
}

// CheckPacked returns an error unless every row of r starts and ends on a byte, when
// elements take the given number of bits.
func (r Region) CheckPacked(shape []int, bits int) error {
	onByte := func(n int) bool { return n*bits%8 == 0 }
	ok := onByte(r.Skip) && onByte(r.Count)
	if last := len(shape) - 1; bits%8 != 0 && !slices.Equal(r.Shape, shape) {
		ok = ok && onByte(shape[last]) && onByte(r.Offset[last]) && onByte(r.Shape[last])
	}
	if !ok {
		return errors.New("the rows of a piece of a packed type must start and end on a byte")
	}
	return nil
}

// Equal reports whether two regions are the same range of the same box.
func (r Region) Equal(other Region) bool {
	return r.Skip == other.Skip && r.Count == other.Count && slices.Equal(r.Offset, other.Offset) && slices.Equal(r.Shape, other.Shape)
}

// Slice returns n of r's elements, after the first skip.
func (r Region) Slice(skip, n int) Region {
	r.Skip, r.Count = r.Skip+skip, n
	return r
}

// Run is a stretch of elements that is contiguous in two regions. Src and Dst
// count from each region's first element.
type Run struct{ Src, Dst, Len int }

// Overlaps reports whether two regions of one tensor share an element.
func Overlaps(a, b Region) bool {
	for range Runs(a, b) {
		return true
	}
	return false
}

// Runs yields the elements that two regions of one tensor share, in order. It
// takes time for the runs it yields, and not for those outside the ranges.
func Runs(src, dst Region) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		if slices.Equal(src.Offset, dst.Offset) && slices.Equal(src.Shape, dst.Shape) { // Most restores are like this.
			if lo, hi := max(src.Skip, dst.Skip), min(src.Skip+src.Count, dst.Skip+dst.Count); lo < hi {
				yield(Run{Src: lo - src.Skip, Dst: lo - dst.Skip, Len: hi - lo})
			}
			return
		}
		rows, ok := intersect(src, dst)
		if !ok {
			return
		}
		// Rows lie in the same order in both boxes.
		first := sort.Search(rows.count, func(i int) bool {
			s, d := rows.start(i)
			return s+rows.length > 0 && d+rows.length > 0
		})
		var s, d int
		perBlock, srcStep, dstStep := rows.steps()
		for i, left := first, 0; i < rows.count; i, left = i+1, left-1 {
			s, d = s+srcStep, d+dstStep
			if left == 0 {
				s, d = rows.start(i)
				left = perBlock - i%perBlock
			}
			lo, hi := max(0, -s, -d), min(rows.length, src.Count-s, dst.Count-d)
			if lo >= hi || !yield(Run{Src: s + lo, Dst: d + lo, Len: hi - lo}) {
				return
			}
		}
	}
}

// rows is the intersection of two boxes, as stretches contiguous in both.
type rows struct {
	src, dst      Region
	inner         int // the dimensions from here on lie within one row
	count, length int
}

func intersect(src, dst Region) (rows, bool) {
	r := rows{src: src, dst: dst, inner: len(src.Shape), count: 1, length: 1}
	contiguous := true
	for d := range slices.Backward(src.Shape) {
		_, n := r.common(d)
		if n <= 0 {
			return r, false
		}
		if contiguous {
			r.inner = d
			r.length *= n
			contiguous = n == max(src.Shape[d], dst.Shape[d])
		} else {
			r.count *= n
		}
	}
	return r, true
}

// common returns the interval of dimension d that both boxes span.
func (r *rows) common(d int) (lo, n int) {
	lo = max(r.src.Offset[d], r.dst.Offset[d])
	return lo, min(r.src.Offset[d]+r.src.Shape[d], r.dst.Offset[d]+r.dst.Shape[d]) - lo
}

// steps says how rows follow each other along the dimension just outside them: how many there
// are, and how far apart in each region.
func (r *rows) steps() (n, src, dst int) {
	if r.inner == 0 {
		return 1, 0, 0
	}
	_, n = r.common(r.inner - 1)
	return n, Volume(r.src.Shape[r.inner:]), Volume(r.dst.Shape[r.inner:])
}

// start returns where row i begins, counted from each region's first element.
func (r *rows) start(i int) (src, dst int) {
	src, dst = -r.src.Skip, -r.dst.Skip
	srcStride, dstStride := 1, 1
	for d := range slices.Backward(r.src.Shape) {
		at, n := r.common(d)
		if d < r.inner {
			at += i % n
			i /= n
		}
		src += (at - r.src.Offset[d]) * srcStride
		dst += (at - r.dst.Offset[d]) * dstStride
		srcStride *= r.src.Shape[d]
		dstStride *= r.dst.Shape[d]
	}
	return src, dst
}

// Contains reports whether outer has every element of inner, which is a region of the same tensor.
func Contains(outer, inner Region) bool {
	end := 0
	for run := range Runs(inner, outer) {
		if run.Src != end {
			return false
		}
		end += run.Len
	}
	return end == inner.Count
}
