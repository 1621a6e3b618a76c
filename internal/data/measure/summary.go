package measure

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/shard"
)

// Summary is the statistics of one tensor. Package checkpoint documents the fields.
type Summary struct {
	Min, Max, Norm float64
	NaN, Inf       int64
}

// HasNumbers reports whether Summarise can take an entry.
func HasNumbers(e *shard.Entry) bool {
	return e.Kind == shard.KindTensor && (place.IsFloat(e.DType) || integer(e.DType) != nil)
}

// Summarise reads tensors, and returns the statistics of each.
func Summarise(ctx context.Context, src shard.Source, entries []shard.Entry, window int) ([]Summary, error) {
	summaries := make([]Summary, len(entries))
	for i := range summaries {
		summaries[i] = Summary{Min: math.Inf(1), Max: math.Inf(-1)}
	}
	decoders := map[shard.DType]decoder{}
	err := scan(ctx, src, entries, window, func(i int, data []byte) {
		dtype := entries[i].DType
		if decoders[dtype] == nil {
			decoders[dtype] = decoderOf(dtype)
		}
		summaries[i].add(data, dtype.Size(1), decoders[dtype])
	})
	for i := range summaries {
		if s := &summaries[i]; s.Min > s.Max {
			s.Min, s.Max = math.NaN(), math.NaN()
		}
	}
	return summaries, err
}

func (s *Summary) add(data []byte, size int, decode decoder) {
	var squares float64
	for ; len(data) > 0; data = data[size:] {
		switch x := decode(data); {
		case math.IsNaN(x):
			s.NaN++
		case math.IsInf(x, 0):
			s.Inf++
		default:
			s.Min, s.Max, squares = min(s.Min, x), max(s.Max, x), squares+x*x
		}
	}
	s.Norm = math.Hypot(s.Norm, math.Sqrt(squares))
}

// Number returns the first element in some bytes, of an entry that [HasNumbers].
func Number(t shard.DType, data []byte) float64 { return decoderOf(t)(data) }

// decoder returns the value of the first element in some bytes.
type decoder func([]byte) float64

func decoderOf(t shard.DType) decoder {
	le := binary.LittleEndian
	switch {
	case !place.IsFloat(t):
		return integer(t)
	case t == shard.F64:
		return func(b []byte) float64 { return math.Float64frombits(le.Uint64(b)) }
	case t == shard.F32:
		return func(b []byte) float64 { return float64(math.Float32frombits(le.Uint32(b))) }
	}
	values := place.NarrowValues(t)
	if t.Bits() == 8 {
		return func(b []byte) float64 { return values[b[0]] }
	}
	return func(b []byte) float64 { return values[le.Uint16(b)] }
}

// integer returns nil unless t is a type of whole numbers.
func integer(t shard.DType) decoder {
	le := binary.LittleEndian
	switch t {
	case shard.Bool, shard.U8:
		return func(b []byte) float64 { return float64(b[0]) }
	case shard.I8:
		return func(b []byte) float64 { return float64(int8(b[0])) }
	case shard.U16:
		return func(b []byte) float64 { return float64(le.Uint16(b)) }
	case shard.I16:
		return func(b []byte) float64 { return float64(int16(le.Uint16(b))) }
	case shard.U32:
		return func(b []byte) float64 { return float64(le.Uint32(b)) }
	case shard.I32:
		return func(b []byte) float64 { return float64(int32(le.Uint32(b))) }
	case shard.U64:
		return func(b []byte) float64 { return float64(le.Uint64(b)) }
	case shard.I64:
		return func(b []byte) float64 { return float64(int64(le.Uint64(b))) }
	}
	return nil
}
