package codec

// probeSamples is enough to tell 7.5 bits of entropy from 8 at many standard deviations.
const probeSamples = 512

// skewed guesses from a sample whether an entropy coder would shrink the bytes
// b[0], b[stride], b[2*stride] and so on. It counts the pairs of samples that
// are equal, which in random bytes is one pair in 256.
func skewed(b []byte, stride int) bool {
	// An odd step does not fall into step with rows, whose lengths are mostly even.
	step := stride * (len(b)/stride/probeSamples | 1)
	var seen [256]uint16
	var n, equal int
	for i := 0; i < len(b); i += step {
		equal += int(seen[b[i]])
		seen[b[i]]++
		n++
	}
	pairs := n * (n - 1) / 2
	return 256*equal > pairs+pairs/3
}

// sparse guesses from a sample whether enough elements of block are zero to
// repay a bitmap.
func sparse(block []byte, width int) bool {
	step := width * (len(block)/width/probeSamples | 1)
	var n, zeros int
	for i := 0; i < len(block); i += step {
		// The first test spares dense data the second.
		if block[i+width-1] == 0 && IsZero(block[i:i+width]) {
			zeros++
		}
		n++
	}
	// A single byte has only one plane, whose code already makes zeros cheap
	// until they are the majority.
	if width == 1 {
		return zeros > n/2
	}
	return zeros > n/32
}
