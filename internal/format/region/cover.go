package region

import (
	"math/bits"
	"slices"
)

// Flaw is an element that is not covered exactly once.
type Flaw struct {
	At      []int
	Holders []int // indexes of the regions that hold it: none, or several
}

// FindFlaw returns nil if the regions cover a tensor exactly once. That takes
// linear time; locating a flaw takes a logarithmic factor more.
//
// Each index of each dimension has a pseudo-random weight modulo a prime, and
// an element weighs the product of its indexes' weights. An exact cover weighs
// what the tensor does. Anything else does so with a chance of about one in
// 2^56, being a root of a polynomial of low degree.
func FindFlaw(shape []int, regions []Region) *Flaw {
	whole := Whole(shape)
	w := window{lo: make([]int, len(shape)), hi: slices.Clone(shape)}
	balanced := func() bool {
		var total uint64
		for _, r := range regions {
			total = add(total, w.weigh(r))
		}
		return total == w.weigh(whole)
	}
	if balanced() {
		return nil
	}
	// At least one half of an unbalanced window is unbalanced, so halving it in each
	// dimension ends at a flawed element.
	for d := range shape {
		for w.hi[d]-w.lo[d] > 1 {
			hi := w.hi[d]
			w.hi[d] = w.lo[d] + (hi-w.lo[d])/2
			if balanced() {
				w.lo[d], w.hi[d] = w.hi[d], hi
			}
		}
	}
	flaw := &Flaw{At: w.lo}
	for i, r := range regions {
		if w.weigh(r) != 0 {
			flaw.Holders = append(flaw.Holders, i)
		}
	}
	return flaw
}

// window is a box outside which elements weigh nothing.
type window struct{ lo, hi []int }

func (w window) weigh(r Region) uint64 {
	if r.Count == 0 {
		return 0
	}
	return sub(w.weighFirst(r, r.Skip+r.Count), w.weighFirst(r, r.Skip))
}

// weighFirst weighs the first n elements of r's box.
func (w window) weighFirst(r Region, n int) uint64 {
	if n == 0 {
		return 0
	}
	// Over the dimensions after d: full weighs the whole box, and partial the
	// elements that come before element n.
	full, partial := uint64(1), uint64(0)
	for d := range slices.Backward(r.Shape) {
		lo, at := r.Offset[d], r.Offset[d]+n%r.Shape[d]
		n /= r.Shape[d]
		if at > lo || partial != 0 {
			partial = add(mul(w.span(d, lo, at), full), mul(w.span(d, at, at+1), partial))
		}
		full = mul(full, w.span(d, lo, lo+r.Shape[d]))
	}
	if n > 0 {
		return full
	}
	return partial
}

// span weighs the indexes [lo, hi) of dimension d.
func (w window) span(d, lo, hi int) uint64 {
	// The total weight of the indexes below i is defined as a hash of i (SplitMix64), so that
	// any interval can be weighed with one subtraction.
	below := func(i int) uint64 {
		x := uint64(min(max(i, w.lo[d]), w.hi[d])) + uint64(d+1)*0x9e3779b97f4a7c15
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		return (x ^ x>>31) % prime
	}
	return sub(below(hi), below(lo))
}

const prime = 1<<61 - 1

func add(a, b uint64) uint64 { return (a + b) % prime }
func sub(a, b uint64) uint64 { return (a + prime - b) % prime }

func mul(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return add(hi<<3|lo>>61, lo&prime)
}
