package codec

import (
	"encoding/binary"
	"math/bits"
)

// split spreads elements of len(planes) bytes, at least 2, over the planes,
// after rotating the top 16 bits of each left by rotate.
func split(planes [][]byte, src []byte, rotate int) {
	splitFrom(planes, src, rotate, splitFast(planes, src, rotate))
}

func splitFrom(planes [][]byte, src []byte, rotate, done int) {
	width := len(planes)
	src = src[done*width:]
	for p, plane := range planes[:width-2] {
		for i := range plane[done:] {
			plane[done+i] = src[i*width+p]
		}
	}
	low, high := planes[width-2][done:], planes[width-1][done:]
	for i := range low {
		top := bits.RotateLeft16(binary.LittleEndian.Uint16(src[i*width+width-2:]), rotate)
		low[i], high[i] = byte(top), byte(top>>8)
	}
}

// merge undoes split.
func merge(dst []byte, planes [][]byte, rotate int) {
	mergeFrom(dst, planes, rotate, mergeFast(dst, planes, rotate))
}

func mergeFrom(dst []byte, planes [][]byte, rotate, done int) {
	width := len(planes)
	dst = dst[done*width:]
	for p, plane := range planes[:width-2] {
		for i, b := range plane[done:] {
			dst[i*width+p] = b
		}
	}
	low, high := planes[width-2][done:], planes[width-1][done:]
	for i := range low {
		top := bits.RotateLeft16(uint16(low[i])|uint16(high[i])<<8, -rotate)
		binary.LittleEndian.PutUint16(dst[i*width+width-2:], top)
	}
}
