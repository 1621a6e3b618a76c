package place

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

func TestNarrowFloatsRoundToNearestEven(t *testing.T) {
	for dtype, largest := range map[shard.DType]float64{
		shard.F16: 65504, shard.BF16: 0x1.fep127, shard.F8E5M2: 57344, shard.F8E4M3: 448,
	} {
		f := narrowFloat(dtype)
		top := uint16(f.overflow() - 1)
		if got := f.decode(top); got != largest {
			t.Errorf("%s: largest value is %g, want %g", dtype, got, largest)
		}
		for bits := range top {
			lo, hi := f.decode(bits), f.decode(bits+1)
			mid := (lo + hi) / 2
			for x, want := range map[float64]uint16{
				lo: bits, math.Nextafter(mid, lo): bits, mid: bits + bits&1, math.Nextafter(mid, hi): bits + 1,
				-hi: (bits + 1) | uint16(f.sign()),
			} {
				if got := f.encode(x); got != want {
					t.Fatalf("%s: %g becomes %#x, want %#x", dtype, x, got, want)
				}
			}
		}
		if got := f.decode(f.encode(largest * 2)); math.IsNaN(got) != f.finite || math.IsInf(got, 1) == f.finite {
			t.Errorf("%s: overflow gives %g", dtype, got)
		}
		if !math.IsNaN(f.decode(f.encode(math.NaN()))) || !math.Signbit(f.decode(f.encode(math.Copysign(0, -1)))) {
			t.Errorf("%s: NaN or negative zero is lost", dtype)
		}
	}
}

func TestConvertBetweenEveryPair(t *testing.T) {
	want := []float64{0, 1, -1.5, 0.25, 96}
	wide, _ := shard.Mem(want).Bytes()
	types := []shard.DType{shard.F64, shard.F32, shard.F16, shard.BF16, shard.F8E4M3, shard.F8E5M2}
	for _, from := range types {
		for _, to := range types {
			a, b, back := make([]byte, from.Size(len(want))), make([]byte, to.Size(len(want))), make([]byte, len(wide))
			convert(a, from, wide, shard.F64)
			convert(b, to, a, from)
			convert(back, shard.F64, b, to)
			if string(back) != string(wide) {
				t.Errorf("%s to %s changes values that both hold", from, to)
			}
		}
	}
}

func TestTheShortWayToBF16AgreesWithTheLongOne(t *testing.T) {
	for high := range uint32(1 << 16) {
		for _, low := range []uint32{0, 1, 0x7fff, 0x8000, 0x8001, 0xffff} {
			bits, got := high<<16|low, make([]byte, 2)
			convert(got, shard.BF16, binary.LittleEndian.AppendUint32(nil, bits), shard.F32)
			want := narrowFloat(shard.BF16).encode(float64(math.Float32frombits(bits)))
			if binary.LittleEndian.Uint16(got) != want {
				t.Fatalf("%08x gives %x, want %04x", bits, got, want)
			}
		}
	}
}
