package codec

import (
	"bytes"
	"testing"
)

// These tests compare the assembly, where there is any, with the portable loops.

func TestTransposeMatchesPortable(t *testing.T) {
	r := newRand(4)
	for _, width := range []int{2, 4, 8} {
		for count := 1; count < 200; count++ {
			src := make([]byte, 0, count*width+8)
			for len(src) < count*width {
				src = noise(r, src)
			}
			src = src[:count*width]
			for rotate := range 2 {
				var fastBuf, slowBuf []byte
				fast, slow := carve(&fastBuf, count, width), carve(&slowBuf, count, width)
				split(fast[:width], src, rotate)
				splitFrom(slow[:width], src, rotate, 0)
				fastOut, slowOut := make([]byte, len(src)), make([]byte, len(src))
				merge(fastOut, slow[:width], rotate)
				mergeFrom(slowOut, slow[:width], rotate, 0)
				if !bytes.Equal(fastBuf, slowBuf) || !bytes.Equal(fastOut, src) || !bytes.Equal(slowOut, src) {
					t.Fatalf("%d elements of %d bytes, rotated by %d", count, width, rotate)
				}
			}
		}
	}
}

func TestHuffmanMatchesPortable(t *testing.T) {
	var e huffEncoder
	var d huffDecoder
	for seed := range uint64(200) {
		r := newRand(seed)
		plane := append(awkward(r, r.IntN(1<<r.IntN(16)), 1), 0, 1)
		bound := e.plan(plane)
		encoded := make([]byte, bound+huffSlack)
		encoded = encoded[:e.encode(encoded, plane)]
		out := make([]byte, len(plane))
		if _, err := d.decode(out, encoded); err != nil || !bytes.Equal(out, plane) || len(encoded) > bound {
			t.Fatalf("seed %d: %d bytes of at most %d decode wrongly (error: %v)", seed, len(encoded), bound, err)
		}

		fast, slow := make([]byte, bound+huffSlack), make([]byte, bound+huffSlack)
		fast, slow = fast[:e.encodeStream(fast, plane)], slow[:e.finishStream(slow, plane, bitWriter{})]
		clear(out)
		d.decodeStream(out, fast, d.buildTable(maxCodeBits), 0)
		if !bytes.Equal(fast, slow) || !bytes.Equal(out, plane) {
			t.Fatalf("seed %d: the portable loops disagree", seed)
		}
	}
}
