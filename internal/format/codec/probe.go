package codec

// A probe looks at runs of neighbouring elements, spread evenly over its input,
// because each run costs a cache miss. 512 samples tell 7.5 bits of entropy from
// 8 at many standard deviations.
const (
	probeRuns = 32
	probeRun  = 16
)

// probeStep returns the distance in elements from one run to the next. It is
// odd, to stay out of step with rows, whose lengths are mostly even.
func probeStep(elements int) int {
	if step := elements / probeRuns; step > probeRun {
		return step | 1
	}
	return probeRun
}

// skewed guesses whether an entropy coder would shrink the bytes b[0],
// b[stride], b[2*stride] and so on. It counts the pairs of samples that are
// equal, which in random bytes is one pair in 256.
func skewed(b []byte, stride int) bool {
	var seen [256]uint32
	var n, equal int
	for start, step := 0, stride*probeStep(len(b)/stride); start < len(b); start += step {
		run := b[start:min(start+probeRun*stride, len(b))]
		for i := 0; i < len(run); i += stride {
			equal += int(seen[run[i]])
			seen[run[i]]++
			n++
		}
		if n >= 4*probeRun && 16*equal > n*n/2 {
			return true // far from random already, as exponents are
		}
	}
	pairs := n * (n - 1) / 2
	return 256*equal > pairs+pairs/3
}

// blockFlags chooses from a sample how to lay out a block of floats.
func blockFlags(block []byte, kind Kind) (flags byte) {
	width := kind.width()
	mask := elementMask(width)
	var n, zeros, negatives uint64
	for start, step := 0, width*probeStep(len(block)/width); start < len(block); start += step {
		for i := start; i < min(start+probeRun/4*width, len(block)); i += width {
			v := load(block, i) & mask
			zeros += ^(v | -v) >> 63
			negatives += v >> (8*width - 1)
			n++
		}
	}
	// A single byte has only one plane, whose code already makes zeros cheap
	// until they are the majority.
	if zeros > n/2 || width > 1 && zeros > n/32 {
		flags |= blockSparse
	}
	// Rotation gathers an 8-bit exponent in one plane. But where the sign never
	// changes, as in Adam's second moment, it is better left in the plane that is
	// coded anyway: moved, it would waste a bit or need a second coded plane.
	if (kind == BF16 || kind == F32) && negatives > 0 && negatives < n-zeros {
		flags |= blockRotated
	}
	return flags
}
