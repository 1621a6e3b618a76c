// Package nan looks for NaN in the bytes of a tensor, for every float type that has one.
// An infinity is not a NaN.
package nan

import (
	"bytes"
	"encoding/binary"

	"github.com/cairnckpt/cairn/shard"
)

// Possible reports whether a type has a NaN.
func Possible(t shard.DType) bool {
	_, isByte := onlyByte(t)
	return isByte || lanesOf(t) != lanes{}
}

// In reports whether any element of data is NaN.
func In(t shard.DType, data []byte) bool {
	if b, ok := onlyByte(t); ok {
		return bytes.IndexByte(data, b) >= 0
	}
	l := lanesOf(t)
	if l == (lanes{}) {
		return false
	}
	carries, rest := l.scanFast(data)
	return (carries|l.scan(rest))&^l.magnitude != 0
}

// onlyByte returns the NaN of a type that has just one.
func onlyByte(t shard.DType) (byte, bool) {
	switch t {
	case shard.F8E4M3FNUZ, shard.F8E5M2FNUZ:
		return 0x80, true
	case shard.F8E8M0:
		return 0xff, true
	}
	return 0, false
}

// lanes tests all the elements of a 64-bit word at once. In the types that it serves, a NaN is
// any element whose magnitude, read as an integer, is above that of the largest number or the
// infinity. Adding bias to such a magnitude carries into the place of the sign, and no further.
type lanes struct{ magnitude, bias uint64 }

func lanesOf(t shard.DType) lanes {
	switch t {
	case shard.F64, shard.C128:
		return newLanes(64, 0x7ff0<<48)
	case shard.F32, shard.C64:
		return newLanes(32, 0x7f80<<16)
	case shard.BF16:
		return newLanes(16, 0x7f80)
	case shard.F16:
		return newLanes(16, 0x7c00)
	case shard.F8E5M2:
		return newLanes(8, 0x7c)
	case shard.F8E4M3:
		return newLanes(8, 0x7e)
	}
	return lanes{}
}

// newLanes takes the width of an element, and the highest magnitude that is not a NaN.
func newLanes(bits int, highest uint64) (l lanes) {
	magnitude := uint64(1)<<(bits-1) - 1
	for shift := 0; shift < 64; shift += bits {
		l.magnitude |= magnitude << shift
		l.bias |= (magnitude - highest) << shift
	}
	return l
}

// scan returns a word in which the place of a sign is set if data has a NaN.
func (l lanes) scan(data []byte) (carries uint64) {
	test := func(word []byte) uint64 { return binary.LittleEndian.Uint64(word)&l.magnitude + l.bias }
	for ; len(data) >= 32; data = data[32:] {
		carries |= test(data[:8]) | test(data[8:16]) | test(data[16:24]) | test(data[24:32])
	}
	var last [32]byte
	copy(last[:], data)
	return carries | test(last[:8]) | test(last[8:16]) | test(last[16:24]) | test(last[24:])
}
