package codec

import "encoding/binary"

// huffSlack is how far the encoder may write beyond the end of its output.
const huffSlack = 8

type huffEncoder struct {
	lengths     codeLengths
	codes       [256]uint64
	first, last int // the range of bytes that have codes
}

// plan builds a code for plane, which holds at least two different bytes, and
// returns a size that its encoding does not exceed.
func (h *huffEncoder) plan(plane []byte) int {
	counts := histogram(plane)
	h.lengths.build(&counts, len(plane))
	h.first = -1
	bits := 0
	for b, c := range &counts {
		if c > 0 {
			if h.first < 0 {
				h.first = b
			}
			h.last = b
			bits += int(c) * int(h.lengths[b])
		}
	}
	return 2 + (h.last-h.first+2)/2 + 2*streams + (bits+7*streams)/8
}

// encode writes the plane last given to plan, and returns the size.
func (h *huffEncoder) encode(dst, plane []byte) int {
	dst[0], dst[1] = byte(h.first), byte(h.last)
	n := 2
	for b := h.first; b <= h.last; b += 2 {
		dst[n] = h.lengths[b]
		if b < h.last {
			dst[n] |= h.lengths[b+1] << 4
		}
		n++
	}
	sizes := dst[n:]
	n += 2 * streams
	h.lengths.canonical(&h.codes)
	for i := range streams {
		size := h.encodeStream(dst[n:], streamOf(plane, i))
		binary.LittleEndian.PutUint16(sizes[2*i:], uint16(size))
		n += size
	}
	return n
}

// A bitWriter is the state of a stream that is being written.
type bitWriter struct {
	size    int    // whole bytes written
	pending uint64 // bits not yet part of a whole byte
	count   uint64 // how many
}

func (h *huffEncoder) encodeStream(dst, src []byte) int {
	w, rest := h.encodeFast(dst, src)
	return h.finishStream(dst, rest, w)
}

func (h *huffEncoder) finishStream(dst, src []byte, w bitWriter) int {
	size, pending, count := w.size, w.pending, w.count
	for len(src) > 0 {
		group := src[:min(len(src), roundCodes)]
		src = src[len(group):]
		for _, b := range group {
			pending |= h.codes[b] << (count & 63)
			count += uint64(h.lengths[b])
		}
		binary.LittleEndian.PutUint64(dst[size:], pending)
		size += int(count / 8)
		pending >>= count & 56
		count %= 8
	}
	return size + int(count+7)/8 // the last store included the partial byte
}

// histogram counts the bytes of a plane. Neighbours are often equal, so they
// go to different tables, where their increments need not wait for each other.
func histogram(plane []byte) (counts [256]uint32) {
	var t [8][256 + 16]uint32
	for ; len(plane) >= 8; plane = plane[8:] {
		t[0][plane[0]]++
		t[1][plane[1]]++
		t[2][plane[2]]++
		t[3][plane[3]]++
		t[4][plane[4]]++
		t[5][plane[5]]++
		t[6][plane[6]]++
		t[7][plane[7]]++
	}
	for b := range counts {
		counts[b] = t[0][b] + t[1][b] + t[2][b] + t[3][b] + t[4][b] + t[5][b] + t[6][b] + t[7][b]
	}
	for _, b := range plane {
		counts[b]++
	}
	return counts
}
