package shard

// DType is the type of a tensor's elements, spelled as safetensors spells it.
// Elements are little-endian.
type DType string

// The element types: those of safetensors, and C128.
const (
	Bool       DType = "BOOL"
	U8         DType = "U8"
	U16        DType = "U16"
	U32        DType = "U32"
	U64        DType = "U64"
	I8         DType = "I8"
	I16        DType = "I16"
	I32        DType = "I32"
	I64        DType = "I64"
	F16        DType = "F16"
	BF16       DType = "BF16"
	F32        DType = "F32"
	F64        DType = "F64"
	C64        DType = "C64"
	C128       DType = "C128"
	F8E4M3     DType = "F8_E4M3"
	F8E5M2     DType = "F8_E5M2"
	F8E8M0     DType = "F8_E8M0"
	F8E4M3FNUZ DType = "F8_E4M3FNUZ"
	F8E5M2FNUZ DType = "F8_E5M2FNUZ"

	// These are packed. A piece must start and end on a byte, in every row.
	F4     DType = "F4"
	F6E2M3 DType = "F6_E2M3"
	F6E3M2 DType = "F6_E3M2"
)

// Bits returns the size of one element, or 0 if t is not a known type.
func (t DType) Bits() int {
	switch t {
	case F4:
		return 4
	case F6E2M3, F6E3M2:
		return 6
	case Bool, U8, I8, F8E4M3, F8E5M2, F8E8M0, F8E4M3FNUZ, F8E5M2FNUZ:
		return 8
	case U16, I16, F16, BF16:
		return 16
	case U32, I32, F32:
		return 32
	case U64, I64, F64, C64:
		return 64
	case C128:
		return 128
	}
	return 0
}

// Size returns the bytes that n elements take.
func (t DType) Size(n int) int { return n * t.Bits() / 8 }

// Len returns how many whole elements fit in size bytes, or 0 if t is not a
// known type.
func (t DType) Len(size int) int {
	if bits := t.Bits(); bits > 0 {
		return size * 8 / bits
	}
	return 0
}
