package codec

import (
	"encoding/binary"
	"errors"
)

var (
	errWidth     = errors.New("element width is not 1, 2, 4 or 8")
	errFlags     = errors.New("invalid block flags")
	errPlaneMode = errors.New("unknown plane mode")
	errBitmap    = errors.New("bitmap marks elements beyond its block")
)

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
	flags, src := src[0], src[1:]
	if flags&^(blockSparse|blockRotated) != 0 || width == 1 && flags&blockRotated != 0 {
		return nil, errFlags
	}
	if flags&blockSparse == 0 {
		return d.decodeElements(block, src, width, rotation(flags))
	}
	count := len(block) / width
	bitmap, src, err := d.decodePlane(scratch(&d.bitmap, bitmapSize(count)), src)
	if err != nil {
		return nil, err
	}
	if count%8 != 0 && bitmap[count/8]>>(count%8) != 0 {
		return nil, errBitmap
	}
	dense := scratch(&d.dense, countOnes(bitmap)*width)
	if src, err = d.decodeElements(dense, src, width, rotation(flags)); err != nil {
		return nil, err
	}
	restoreZeros(block, bitmap, dense, width)
	return src, nil
}

func (d *Decoder) decodeElements(dst, src []byte, width, rotate int) (rest []byte, err error) {
	if len(dst) == 0 {
		return src, nil
	}
	planes := carve(&d.planes, len(dst)/width, width)
	for i := range width {
		planes[i], src, err = d.decodePlane(planes[i], src)
		if err != nil {
			return nil, err
		}
	}
	if width == 1 {
		copy(dst, planes[0])
	} else {
		merge(dst, planes[:width], rotate)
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

func cut(src []byte, n int) (head, rest []byte, err error) {
	if len(src) < n {
		return nil, nil, errShort
	}
	return src[:n], src[n:], nil
}
