package codec

import (
	"encoding/binary"
	"errors"
)

const (
	// blockElements is part of the format. A block and its planes fit in a
	// core's L2 cache, and each block's codes follow the local statistics.
	blockElements = 1 << 16
	maxWidth      = 8
)

// The first byte of a block.
const (
	blockDense  = 0
	blockSparse = 1
)

// The first byte of a plane.
const (
	planeRaw      = 0
	planeConstant = 1
	planeHuffman  = 2
	planeZstd     = 3
)

var (
	errWidth     = errors.New("element width is not 1, 2, 4 or 8")
	errBlockMode = errors.New("unknown block mode")
	errPlaneMode = errors.New("unknown plane mode")
	errBitmap    = errors.New("bitmap marks elements beyond its block")
)

// encodePlanes writes src to dst in the Planes encoding, and reports whether it fit.
func (e *Encoder) encodePlanes(dst, src []byte, width int) (n int, ok bool) {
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
			n += e.encodeBlock(dst[n:], block, width)
		} else {
			spill := scratch(&e.spill, room)
			size := e.encodeBlock(spill, block, width)
			if size > len(dst)-n {
				return 0, false
			}
			n += copy(dst[n:], spill[:size])
		}
	}
	return n + len(tail), copy(dst[n:], tail) == len(tail)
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

func (e *Encoder) encodeBlock(dst, block []byte, width int) int {
	dst[0] = blockDense
	n := 1
	if sparse(block, width) {
		dst[0] = blockSparse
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
		split(planes[:width], block)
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
	if limit := len(plane) - len(plane)/32; skewed(plane, 1) {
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

func (d *Decoder) decodePlanes(dst, src []byte) error {
	if len(src) == 0 {
		return errShort
	}
	width, src := int(src[0]), src[1:]
	if width != 1 && width != 2 && width != 4 && width != 8 {
		return errWidth
	}
	for len(dst) >= width {
		size := min(len(dst)/width, blockElements) * width
		var err error
		if src, err = d.decodeBlock(dst[:size], src, width); err != nil {
			return err
		}
		dst = dst[size:]
	}
	copy(dst, src)
	return checkLength(len(src), len(dst))
}

// decodeBlock fills block from the start of src, and returns the rest of src.
func (d *Decoder) decodeBlock(block, src []byte, width int) (rest []byte, err error) {
	if len(src) == 0 {
		return nil, errShort
	}
	switch src[0] {
	case blockDense:
		return d.decodeElements(block, src[1:], width)
	case blockSparse:
		count := len(block) / width
		bitmap, src, err := d.decodePlane(scratch(&d.bitmap, bitmapSize(count)), src[1:])
		if err != nil {
			return nil, err
		}
		if count%8 != 0 && bitmap[count/8]>>(count%8) != 0 {
			return nil, errBitmap
		}
		dense := scratch(&d.dense, countOnes(bitmap)*width)
		if src, err = d.decodeElements(dense, src, width); err != nil {
			return nil, err
		}
		restoreZeros(block, bitmap, dense, width)
		return src, nil
	}
	return nil, errBlockMode
}

func (d *Decoder) decodeElements(dst, src []byte, width int) (rest []byte, err error) {
	if len(dst) == 0 {
		return src, nil
	}
	planes := carve(&d.planes, len(dst)/width, width)
	for i := range width {
		if planes[i], src, err = d.decodePlane(planes[i], src); err != nil {
			return nil, err
		}
	}
	if width == 1 {
		copy(dst, planes[0])
	} else {
		merge(dst, planes[:width])
	}
	return src, nil
}

// decodePlane reads a plane of len(buf) bytes. It returns buf or, to spare a raw
// plane a copy, a part of src.
func (d *Decoder) decodePlane(buf, src []byte) (plane, rest []byte, err error) {
	if len(src) < 2 {
		return nil, nil, errShort
	}
	switch mode, src := src[0], src[1:]; mode {
	case planeRaw:
		return cut(src, len(buf))
	case planeConstant:
		buf[0] = src[0]
		for n := 1; n < len(buf); n *= 2 {
			copy(buf[n:], buf[:n])
		}
		return buf, src[1:], nil
	case planeHuffman:
		rest, err = d.huff.decode(buf, src)
		return buf, rest, err
	case planeZstd:
		size, src, err := cut(src, 2)
		if err != nil {
			return nil, nil, err
		}
		frame, rest, err := cut(src, int(binary.LittleEndian.Uint16(size)))
		if err != nil {
			return nil, nil, err
		}
		return buf, rest, d.zstd.decode(buf, frame)
	}
	return nil, nil, errPlaneMode
}

// carve returns width planes of count bytes from *buf. Gaps between them keep
// the same offset in each out of the same cache set.
func carve(buf *[]byte, count, width int) (planes [maxWidth][]byte) {
	pitch := count + 320
	all := scratch(buf, pitch*width)
	for i := range width {
		planes[i] = all[i*pitch:][:count]
	}
	return planes
}

func cut(src []byte, n int) (head, rest []byte, err error) {
	if len(src) < n {
		return nil, nil, errShort
	}
	return src[:n], src[n:], nil
}
