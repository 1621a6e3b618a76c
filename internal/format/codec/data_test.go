package codec

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strconv"
)

var kinds = []Kind{Bytes, F16, BF16, F32, F64, F8E4M3, F8E5M2}

// A sample generates one sort of data that training jobs save.
type sample struct {
	name     string
	kind     Kind
	maxRatio float64 // of stored to plain size
	next     func(r *rand.Rand, b []byte) []byte
}

var samples = []sample{
	{"bf16-weights", BF16, 0.67, func(r *rand.Rand, b []byte) []byte { return le.AppendUint16(b, uint16(weight(r)>>16)) }},
	{"f32-weights", F32, 0.835, func(r *rand.Rand, b []byte) []byte { return le.AppendUint32(b, weight(r)) }},
	{"f32-second-moment", F32, 0.81, func(r *rand.Rand, b []byte) []byte {
		return le.AppendUint32(b, math.Float32bits(float32(1e-8*math.Exp(r.NormFloat64()))))
	}},
	{"f32-holding-bf16", F32, 0.335, func(r *rand.Rand, b []byte) []byte { return le.AppendUint32(b, weight(r)&^0xffff) }},
	{"f32-half-zero", F32, 0.455, func(r *rand.Rand, b []byte) []byte { return le.AppendUint32(b, sometimes(r, 2)) }},
	{"f32-mostly-zero", F32, 0.015, func(r *rand.Rand, b []byte) []byte { return le.AppendUint32(b, sometimes(r, 100)) }},
	{"f32-few-rows-used", F32, 0.11, func(r *rand.Rand, b []byte) []byte {
		if len(b)/1024%8 != 3 {
			return le.AppendUint32(b, 0)
		}
		return le.AppendUint32(b, weight(r))
	}},
	{"f32-ones", F32, 0.001, func(_ *rand.Rand, b []byte) []byte { return le.AppendUint32(b, math.Float32bits(1)) }},
	{"f16-weights", F16, 0.86, func(r *rand.Rand, b []byte) []byte { return le.AppendUint16(b, narrow(weight(r), 5, 10)) }},
	{"f64-weights", F64, 0.89, func(r *rand.Rand, b []byte) []byte { return le.AppendUint64(b, math.Float64bits(0.02*r.NormFloat64())) }},
	{"e4m3-weights", F8E4M3, 0.84, func(r *rand.Rand, b []byte) []byte { return append(b, byte(narrow(weight(r)+10<<23, 4, 3))) }},
	{"e5m2-weights", F8E5M2, 0.72, func(r *rand.Rand, b []byte) []byte { return append(b, byte(narrow(weight(r), 5, 2))) }},
	{"int8-weights", Bytes, 0.82, func(r *rand.Rand, b []byte) []byte { return append(b, byte(int(20*r.NormFloat64()))) }},
	{"json", Bytes, 0.2, func(r *rand.Rand, b []byte) []byte {
		return append(strconv.AppendInt(append(b, `{"file":"train","offset":`...), r.Int64N(1000), 10), "},"...)
	}},
	{"byte-ramp", Bytes, 0.01, func(_ *rand.Rand, b []byte) []byte { return append(b, byte(len(b))) }},
	{"random-bytes", Bytes, 1, noise},
	{"random-f32", F32, 1, noise},
	{"zeros", F32, 0, func(_ *rand.Rand, b []byte) []byte { return append(b, 0) }},
}

var le = binary.LittleEndian

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func (s sample) generate(size int) []byte {
	r, b := newRand(1), make([]byte, 0, size+64)
	for len(b) < size {
		b = s.next(r, b)
	}
	return b[:size]
}

func noise(r *rand.Rand, b []byte) []byte { return le.AppendUint64(b, r.Uint64()) }

func weight(r *rand.Rand) uint32 { return math.Float32bits(float32(0.02 * r.NormFloat64())) }

// sometimes returns a weight once in n calls, and otherwise zero.
func sometimes(r *rand.Rand, n int) uint32 {
	if r.IntN(n) > 0 {
		return 0
	}
	return weight(r)
}

// narrow truncates a float32 to a smaller format, flushing tiny values to zero.
func narrow(f uint32, exponentBits, mantissaBits int) uint16 {
	sign := uint16(f>>31) << (exponentBits + mantissaBits)
	exponent := int(f>>23&0xff) - 127 + 1<<(exponentBits-1) - 1
	if exponent <= 0 {
		return sign
	}
	return sign | uint16(exponent)<<mantissaBits | uint16(f&(1<<23-1)>>(23-mantissaBits))
}

// awkward returns stretches of data with unrelated statistics, which mislead
// probes and leave the streams of a plane at different speeds.
func awkward(r *rand.Rand, size, width int) []byte {
	// As the top bytes of a float: both zeros, denormals, infinities and NaNs.
	specials := []uint64{0, 1 << 63, 1 << 56, 1 << 48, 1 << 32, 1, 0x7c00 << 48, 0x7f80 << 48, 0xff80 << 48, 0x7fc0 << 48, 0x7ff0<<48 | 1, 1<<63 - 1, 1<<64 - 1}
	b := make([]byte, 0, size+64)
	for len(b) < size {
		next := samples[r.IntN(len(samples))].next
		switch r.IntN(6) {
		case 0:
			next = func(r *rand.Rand, b []byte) []byte {
				return le.AppendUint64(b, specials[r.IntN(len(specials))]>>(64-8*width))[:len(b)+width]
			}
		case 1: // each byte half as likely as the last, which needs the longest codes
			next = func(r *rand.Rand, b []byte) []byte { return append(b, byte(r.ExpFloat64()/math.Ln2)*17) }
		}
		for end := min(size, len(b)+1+r.IntN(size)); len(b) < end; {
			b = next(r, b)
		}
	}
	return b[:size]
}
