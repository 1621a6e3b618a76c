package region

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// elements lists r's elements by their row-major index in the tensor.
func elements(shape []int, r Region) []int {
	var out []int
	for i := r.Skip; i < r.Skip+r.Count; i++ {
		flat, stride, rest := 0, 1, i
		for d := range slices.Backward(shape) {
			flat += (r.Offset[d] + rest%r.Shape[d]) * stride
			rest, stride = rest/r.Shape[d], stride*shape[d]
		}
		out = append(out, flat)
	}
	return out
}

func randomShape(rng *rand.Rand) []int {
	shape := make([]int, rng.IntN(5))
	for d := range shape {
		shape[d] = 1 + rng.IntN(5)
	}
	return shape
}

func randomRegion(rng *rand.Rand, shape []int) Region {
	r := Whole(slices.Clone(shape))
	for d, n := range shape {
		if rng.IntN(2) == 0 {
			r.Offset[d] = rng.IntN(n)
			r.Shape[d] = 1 + rng.IntN(n-r.Offset[d])
		}
	}
	r.Count = Volume(r.Shape)
	if rng.IntN(2) == 0 {
		skip := rng.IntN(r.Count + 1)
		r = r.Slice(skip, rng.IntN(r.Count-skip+1))
	}
	return r
}

func TestRunsAreExactlyTheSharedElements(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		shape := randomShape(rng)
		src, dst := randomRegion(rng, shape), randomRegion(rng, shape)
		from, to := elements(shape, src), elements(shape, dst)
		var got []int
		for run := range Runs(src, dst) {
			if !slices.Equal(from[run.Src:run.Src+run.Len], to[run.Dst:run.Dst+run.Len]) {
				t.Fatalf("%v to %v: run %v joins different elements", src, dst, run)
			}
			got = append(got, from[run.Src:run.Src+run.Len]...)
		}
		want := slices.DeleteFunc(from, func(e int) bool { return !slices.Contains(to, e) })
		if !slices.Equal(got, want) {
			t.Fatalf("%v to %v: got %v, want %v", src, dst, got, want)
		}
	}
}

// tile cuts r into boxes and flat ranges.
func tile(rng *rand.Rand, r Region) []Region {
	if len(r.Shape) == 0 || rng.IntN(4) == 0 {
		cut := rng.IntN(r.Count + 1)
		return []Region{r.Slice(0, cut), r.Slice(cut, r.Count-cut)}
	}
	d := rng.IntN(len(r.Shape))
	a, b := Whole(slices.Clone(r.Shape)), Whole(slices.Clone(r.Shape))
	copy(a.Offset, r.Offset)
	copy(b.Offset, r.Offset)
	a.Shape[d] /= 2
	b.Offset[d] += a.Shape[d]
	b.Shape[d] -= a.Shape[d]
	a.Count, b.Count = Volume(a.Shape), Volume(b.Shape)
	return append(tile(rng, b), a)
}

func TestFindFlawAgreesWithCounting(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 10000 {
		shape := randomShape(rng)
		regions := tile(rng, Whole(shape))
		if rng.IntN(3) > 0 {
			regions[rng.IntN(len(regions))] = randomRegion(rng, shape)
		}
		holders := make([][]int, Volume(shape))
		for i, r := range regions {
			for _, e := range elements(shape, r) {
				holders[e] = append(holders[e], i)
			}
		}
		first := slices.IndexFunc(holders, func(h []int) bool { return len(h) != 1 })
		flaw := FindFlaw(shape, regions)
		if (flaw != nil) != (first >= 0) {
			t.Fatalf("%v in %v: flaw %v, but the first bad element is %d", regions, shape, flaw, first)
		}
		if flaw == nil {
			continue
		}
		ones := slices.Repeat([]int{1}, len(shape))
		at := elements(shape, Region{Offset: flaw.At, Shape: ones, Count: 1})[0]
		if at != first || !slices.Equal(flaw.Holders, holders[at]) {
			t.Fatalf("%v in %v: flaw %v, want element %d in %v", regions, shape, flaw, first, holders[first])
		}
	}
}
