package codec

import "encoding/binary"

// encodePlanes writes src to dst in the Planes encoding, and reports whether it fit.
func (e *Encoder) encodePlanes(dst, src []byte, kind Kind) (n int, ok bool) {
	width := kind.width()
	body, tail := src[:len(src)-len(src)%width], src[len(src)-len(src)%width:]
	if len(body) == 0 || len(dst) == 0 || !anySkewed(body, width) {
		return 0, false
	}
	dst[0] = byte(width)
	n = 1
	for len(body) > 0 {
		block := body[:min(len(body), blockElements*width)]
		body = body[len(block):]
		// Coders write past their end, so a block needs more room than it keeps.
		if room := blockRoom(len(block), width); room <= len(dst)-n {
			n += e.encodeBlock(dst[n:], block, kind)
		} else {
			spill := scratch(&e.spill, room)
			size := e.encodeBlock(spill, block, kind)
			if size > len(dst)-n {
				return 0, false
			}
			n += copy(dst[n:], spill[:size])
		}
	}
	copied := copy(dst[n:], tail)
	return n + copied, copied == len(tail)
}

func anySkewed(elements []byte, width int) bool {
	for i := width - 1; i >= 0; i-- {
		if skewed(elements[i:], width) {
			return true
		}
	}
	return false
}

// blockRoom is the most that encodeBlock writes: modes, a bitmap and raw planes.
func blockRoom(size, width int) int {
	return 2 + width + bitmapSize(size/width) + size + huffSlack
}

func (e *Encoder) encodeBlock(dst, block []byte, kind Kind) int {
	width, flags := kind.width(), blockFlags(block, kind)
	dst[0] = flags
	n := 1
	if flags&blockSparse != 0 {
		bitmap := scratch(&e.bitmap, bitmapSize(len(block)/width))
		block = dropZeros(scratch(&e.dense, len(block)), bitmap, block, width)
		n += e.encodePlane(dst[n:], bitmap)
	}
	count := len(block) / width
	if count == 0 {
		return n
	}
	planes := [maxWidth][]byte{block}
	if width > 1 {
		planes = carve(&e.planes, count, width)
		split(planes[:width], block, rotation(flags))
	}
	for _, plane := range planes[:width] {
		n += e.encodePlane(dst[n:], plane)
	}
	return n
}

// encodePlane writes at most 1+len(plane) bytes to dst, which has huffSlack more.
func (e *Encoder) encodePlane(dst, plane []byte) int {
	if isConstant(plane) {
		dst[0], dst[1] = planeConstant, plane[0]
		return 2
	}
	// A gain of less than 1/32 is not worth the time to decode it.
	limit := len(plane) - len(plane)/32
	if skewed(plane, 1) {
		size := e.huff.plan(plane)
		// A Huffman code spends a bit on even the likeliest byte; zstd codes runs.
		if size < len(plane)/7 {
			if frame, ok := e.zstd.frame(plane, size-2); ok {
				dst[0] = planeZstd
				binary.LittleEndian.PutUint16(dst[1:], uint16(len(frame)))
				return 3 + copy(dst[3:], frame)
			}
		}
		if size <= limit {
			dst[0] = planeHuffman
			return 1 + e.huff.encode(dst[1:], plane)
		}
	}
	dst[0] = planeRaw
	return 1 + copy(dst[1:], plane)
}
