//go:build !purego

package codec

import "github.com/klauspost/cpuid/v2"

// Each function here does the bulk of a job and leaves the rest to the portable
// loop. The assembly checks no bounds: these wrappers work out what is safe.

var hasAsm = cpuid.CPU.Supports(cpuid.AVX2, cpuid.BMI2, cpuid.LZCNT)

// vector is how many elements the transposing loops take at a time.
const vector = 32

// splitFast starts split, and returns how many elements it did.
func splitFast(planes [][]byte, src []byte, rotate int) int {
	n := len(src) / len(planes) &^ (vector - 1)
	switch {
	case hasAsm && n > 0 && len(planes) == 2:
		split2(planes[0][:n], planes[1][:n], src, rotate)
	case hasAsm && n > 0 && len(planes) == 4:
		split4(planes[0][:n], planes[1][:n], planes[2][:n], planes[3][:n], src, rotate)
	default:
		return 0
	}
	return n
}

// mergeFast starts merge, and returns how many elements it did.
func mergeFast(dst []byte, planes [][]byte, rotate int) int {
	n := len(dst) / len(planes) &^ (vector - 1)
	switch {
	case hasAsm && n > 0 && len(planes) == 2:
		merge2(dst, planes[0][:n], planes[1][:n], 16-rotate)
	case hasAsm && n > 0 && len(planes) == 4:
		merge4(dst, planes[0][:n], planes[1][:n], planes[2][:n], planes[3][:n], 16-rotate)
	default:
		return 0
	}
	return n
}

// encodeFast starts a stream, and returns its state and the rest of src.
func (h *huffEncoder) encodeFast(dst, src []byte) (w bitWriter, rest []byte) {
	for hasAsm {
		rounds := min(len(src)/roundCodes, (len(dst)-w.size-8)/roundBytes)
		if rounds <= 0 {
			break
		}
		encodeRounds(dst, src, &h.codes, &h.lengths, &w, rounds)
		src = src[rounds*roundCodes:]
	}
	return w, src
}

// decodeFast advances all the cursors until one nears the end of its input or output.
func decodeFast(plane, src []byte, table []entry, cursors *[streams]cursor) {
	for hasAsm {
		rounds := len(plane)
		for _, c := range cursors {
			rounds = min(rounds, (c.end-c.out-8)/roundYield, (len(src)-c.bit/8-8)/roundBytes)
		}
		if rounds <= 0 {
			break
		}
		decodeRounds(plane, src, table, cursors, rounds)
	}
}

//go:noescape
func split2(p0, p1, src []byte, left int)

//go:noescape
func split4(p0, p1, p2, p3, src []byte, left int)

//go:noescape
func merge2(dst, p0, p1 []byte, left int)

//go:noescape
func merge4(dst, p0, p1, p2, p3 []byte, left int)

//go:noescape
func encodeRounds(dst, src []byte, codes *[256]uint64, lengths *codeLengths, w *bitWriter, rounds int)

//go:noescape
func decodeRounds(plane, src []byte, table []entry, cursors *[streams]cursor, rounds int)
