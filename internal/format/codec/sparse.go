package codec

import (
	"encoding/binary"
	"math/bits"
)

// A bitmap has one bit for each element, lowest bit first, set if the element is stored.
func bitmapSize(elements int) int { return (elements + 7) / 8 }

// dropZeros copies the elements of block that are not zero to dst, which is as
// long as block, marks them in bitmap, and returns the part of dst in use.
func dropZeros(dst, bitmap, block []byte, width int) []byte {
	clear(bitmap)
	var i, n int
	// Each element is copied as a whole word and then counted or not, so that
	// scattered zeros cost no mispredicted branch.
	mask := elementMask(width)
	for ; (i+7)*width+8 <= len(block); i += 8 {
		if i%64 == 0 && (i+64)*width <= len(block) && IsZero(block[i*width:][:64*width]) {
			i += 64 - 8
			continue
		}
		var marks uint64
		for j := range 8 {
			v := binary.LittleEndian.Uint64(block[(i+j)*width:]) & mask
			binary.LittleEndian.PutUint64(dst[n:], v)
			stored := (v | -v) >> 63
			marks = marks>>1 | stored<<7
			n += int(stored) * width
		}
		bitmap[i/8] = byte(marks)
	}
	for ; i*width < len(block); i++ {
		if element := block[i*width:][:width]; !IsZero(element) {
			n += copy(dst[n:], element)
			bitmap[i/8] |= 1 << (i % 8)
		}
	}
	return dst[:n]
}

// restoreZeros undoes dropZeros.
func restoreZeros(block, bitmap, dense []byte, width int) {
	clear(block)
	mask := elementMask(width)
	for i := 0; i < len(bitmap); i += 8 {
		group := block[8*i*width:]
		marks := load(bitmap, i)
		if marks == ^uint64(0) {
			dense = dense[copy(group[:64*width], dense):]
			continue
		}
		for ; marks != 0; marks &= marks - 1 {
			at := group[bits.TrailingZeros64(marks)*width:]
			if len(dense) >= 8 {
				// The rest of the word falls on later elements, which are still zero.
				binary.LittleEndian.PutUint64(at, binary.LittleEndian.Uint64(dense)&mask)
			} else {
				copy(at, dense[:width])
			}
			dense = dense[width:]
		}
	}
}

// elementMask selects the first element in a word.
func elementMask(width int) uint64 { return ^uint64(0) >> (64 - 8*width) }

func countOnes(bitmap []byte) (n int) {
	for i := 0; i < len(bitmap); i += 8 {
		n += bits.OnesCount64(load(bitmap, i))
	}
	return n
}

// load returns the little-endian word at b[i:], with zeros beyond the end of b.
func load(b []byte, i int) uint64 {
	if i+8 <= len(b) {
		return binary.LittleEndian.Uint64(b[i:])
	}
	var word [8]byte
	copy(word[:], b[min(i, len(b)):])
	return binary.LittleEndian.Uint64(word[:])
}
