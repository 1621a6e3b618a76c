package nan

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

// ieee reports whether bits are a NaN in a type with so many bits of exponent and mantissa.
func ieee(exponent, mantissa int) func(uint64) bool {
	return func(bits uint64) bool {
		return bits>>mantissa&(1<<exponent-1) == 1<<exponent-1 && bits&(1<<mantissa-1) != 0
	}
}

func TestEveryPatternOfTheNarrowTypes(t *testing.T) {
	for dtype, isNaN := range map[shard.DType]func(uint64) bool{
		shard.F16: ieee(5, 10), shard.BF16: ieee(8, 7), shard.F8E5M2: ieee(5, 2),
		shard.F8E4M3:     func(b uint64) bool { return b == 0x7f || b == 0xff },
		shard.F8E4M3FNUZ: func(b uint64) bool { return b == 0x80 },
		shard.F8E5M2FNUZ: func(b uint64) bool { return b == 0x80 },
		shard.F8E8M0:     func(b uint64) bool { return b == 0xff },
	} {
		for bits := range uint64(1) << dtype.Bits() {
			one := binary.LittleEndian.AppendUint64(nil, bits)[:dtype.Size(1)]
			if want := isNaN(bits); In(dtype, one) != want || In(dtype, slices.Repeat(one, 128)) != want || !Possible(dtype) {
				t.Fatalf("%s %#x: want %v", dtype, bits, want)
			}
		}
	}
}

func TestANaNIsFoundAtEveryPlaceAndAnInfinityAtNone(t *testing.T) {
	for dtype, c := range map[shard.DType]struct {
		size      int
		inf, sign uint64
	}{
		shard.F64: {8, math.Float64bits(math.Inf(1)), 1 << 63}, shard.C128: {8, math.Float64bits(math.Inf(1)), 1 << 63},
		shard.F32: {4, 0x7f800000, 1 << 31}, shard.C64: {4, 0x7f800000, 1 << 31},
		shard.BF16: {2, 0x7f80, 1 << 15}, shard.F16: {2, 0x7c00, 1 << 15}, shard.F8E5M2: {1, 0x7c, 1 << 7},
	} {
		element := func(bits uint64) []byte { return binary.LittleEndian.AppendUint64(nil, bits)[:c.size] }
		mask := slices.Repeat(slices.Concat(element(c.inf), element(c.inf|c.sign), element(c.inf-1)), 101)
		if In(dtype, mask) {
			t.Errorf("%s: an infinity was taken for a NaN", dtype)
		}
		for at := 0; at < len(mask); at += c.size {
			for _, bits := range []uint64{c.inf + 1, c.sign | (c.sign - 1)} {
				data := slices.Clone(mask)
				copy(data[at:], element(bits))
				if !In(dtype, data) || lanesOf(dtype).scan(data)&^lanesOf(dtype).magnitude == 0 {
					t.Fatalf("%s: %#x at byte %d was missed", dtype, bits, at)
				}
			}
		}
	}
}

func TestOtherTypesHaveNone(t *testing.T) {
	for _, dtype := range []shard.DType{"", shard.Bool, shard.U8, shard.I32, shard.U64, shard.F4, shard.F6E2M3, shard.F6E3M2} {
		if Possible(dtype) || In(dtype, slices.Repeat([]byte{0xff}, 256)) {
			t.Error(dtype)
		}
	}
}
