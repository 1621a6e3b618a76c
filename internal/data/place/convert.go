package place

import (
	"encoding/binary"
	"math"

	"github.com/cairnckpt/cairn/shard"
)

// IsFloat reports whether t is one of the float types that can be converted.
func IsFloat(t shard.DType) bool {
	return t == shard.F64 || t == shard.F32 || narrowFloat(t).exponent > 0
}

// convert writes src's elements to the start of dst as another float type.
func convert(dst []byte, to shard.DType, src []byte, from shard.DType) {
	le := binary.LittleEndian
	if from == shard.BF16 && to == shard.F32 { // the usual warm start
		for i := range len(src) / 2 {
			le.PutUint32(dst[4*i:], uint32(le.Uint16(src[2*i:]))<<16)
		}
		return
	}
	if from == shard.F32 && to == shard.BF16 { // the usual export
		for i := range len(src) / 4 {
			bits := le.Uint32(src[4*i:])
			if bits&^(1<<31) > 0x7f800000 { // Rounding could make an infinity of a NaN.
				bits |= 0x7fff0000
			} else {
				bits += 0x7fff + bits>>16&1
			}
			le.PutUint16(dst[2*i:], uint16(bits>>16))
		}
		return
	}
	// A float64 holds every other type exactly, so there is one rounding.
	in, inBits, out, outBits := narrowFloat(from), from.Bits(), narrowFloat(to), to.Bits()
	for i := range from.Len(len(src)) {
		var x float64
		switch inBits {
		case 64:
			x = math.Float64frombits(le.Uint64(src[8*i:]))
		case 32:
			x = float64(math.Float32frombits(le.Uint32(src[4*i:])))
		case 16:
			x = in.decode(le.Uint16(src[2*i:]))
		default:
			x = in.decode(uint16(src[i]))
		}
		switch outBits {
		case 64:
			le.PutUint64(dst[8*i:], math.Float64bits(x))
		case 32:
			le.PutUint32(dst[4*i:], math.Float32bits(float32(x)))
		case 16:
			le.PutUint16(dst[2*i:], out.encode(x))
		default:
			dst[i] = byte(out.encode(x))
		}
	}
}

// narrow is a float type of at most 16 bits.
type narrow struct {
	exponent, mantissa int  // widths
	finite             bool // no infinities, and only the all-ones pattern is NaN
}

func narrowFloat(t shard.DType) narrow {
	switch t {
	case shard.F16:
		return narrow{exponent: 5, mantissa: 10}
	case shard.BF16:
		return narrow{exponent: 8, mantissa: 7}
	case shard.F8E5M2:
		return narrow{exponent: 5, mantissa: 2}
	case shard.F8E4M3:
		return narrow{exponent: 4, mantissa: 3, finite: true}
	}
	return narrow{}
}

// NarrowValues returns the value of each pattern of bits, for a float type of at most 16.
func NarrowValues(t shard.DType) []float64 {
	values := make([]float64, 1<<t.Bits())
	for bits := range values {
		values[bits] = narrowFloat(t).decode(uint16(bits))
	}
	return values
}

func (f narrow) bias() int { return 1<<(f.exponent-1) - 1 }
func (f narrow) sign() int { return 1 << (f.exponent + f.mantissa) }
func (f narrow) nan() int  { return f.sign() - 1 }

// overflow is the first pattern that is not a finite number.
func (f narrow) overflow() int {
	if f.finite {
		return f.nan()
	}
	return f.sign() - 1<<f.mantissa
}

func (f narrow) decode(bits uint16) float64 {
	var x float64
	switch magnitude := int(bits) &^ f.sign(); {
	case magnitude < f.overflow():
		exponent := max(magnitude>>f.mantissa, 1) // subnormals share the lowest
		x = math.Ldexp(float64(magnitude-(exponent-1)<<f.mantissa), exponent-f.bias()-f.mantissa)
	case magnitude == f.overflow() && !f.finite:
		x = math.Inf(1)
	default:
		x = math.NaN()
	}
	if int(bits)&f.sign() != 0 {
		return math.Copysign(x, -1)
	}
	return x
}

func (f narrow) encode(x float64) uint16 {
	var bits int
	switch abs := math.Abs(x); {
	case math.IsNaN(x):
		bits = f.nan()
	case math.IsInf(x, 0):
		bits = f.overflow()
	case abs > 0:
		_, exponent := math.Frexp(abs)
		exponent = max(exponent-1+f.bias(), 1)
		// A mantissa that rounds up to the next power carries by itself.
		steps := int(math.RoundToEven(math.Ldexp(abs, f.bias()+f.mantissa-exponent)))
		bits = min((exponent-1)<<f.mantissa+steps, f.overflow())
	}
	if math.Signbit(x) {
		bits |= f.sign()
	}
	return uint16(bits)
}
