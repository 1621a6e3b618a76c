package measure

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// source has a tensor of one name for each of several ranks.
type source struct {
	entries []shard.Entry
	data    [][]byte
}

func (s *source) add(d shard.Data) {
	data, _ := d.Bytes()
	s.entries = append(s.entries, shard.Entry{
		Name: "w", Owner: shard.Rank(len(s.data)), Kind: shard.KindTensor, DType: d.DType(), Shape: []int{d.DType().Len(d.Size())}, Size: d.Size(),
	})
	s.data = append(s.data, data)
}

func (s *source) Entries() []shard.Entry { return s.entries }

func (s *source) Load(_ context.Context, state shard.State) error {
	plan, err := place.Match(state, s.entries, shard.Self)
	for _, t := range plan.Targets {
		if err == nil {
			_, err = t.Put(region.Whole(s.entries[t.Entry].Shape), s.data[t.Entry])
		}
	}
	return err
}

func TestSummaries(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	var src source
	var want []Summary
	for _, test := range []struct {
		data shard.Data
		Summary
	}{
		{shard.Mem(append(slices.Repeat([]float32{1}, 96), -2, float32(nan), float32(-inf))), Summary{-2, 1, 10, 1, 1}},
		{shard.Mem([]float64{3, -4}), Summary{-4, 3, 5, 0, 0}},
		{shard.Mem([]uint16{0x4040, 0xc080, 0x7f80, 0x7fc0}).As(shard.BF16), Summary{-4, 3, 5, 1, 1}},
		{shard.Mem([]uint16{0x4200, 0xc400, 0x7c00}).As(shard.F16), Summary{-4, 3, 5, 0, 1}},
		{shard.Mem([]uint8{0x7e, 0x7f}).As(shard.F8E4M3), Summary{448, 448, 448, 1, 0}},
		{shard.Mem([]int8{3, -4}), Summary{-4, 3, 5, 0, 0}},
		{shard.Mem([]int16{3, -4}), Summary{-4, 3, 5, 0, 0}},
		{shard.Mem([]int32{3, -4}), Summary{-4, 3, 5, 0, 0}},
		{shard.Mem([]int64{3, -4}), Summary{-4, 3, 5, 0, 0}},
		{shard.Mem([]uint8{200}), Summary{200, 200, 200, 0, 0}},
		{shard.Mem([]uint16{1 << 15}), Summary{1 << 15, 1 << 15, 1 << 15, 0, 0}},
		{shard.Mem([]uint32{1 << 31}), Summary{1 << 31, 1 << 31, 1 << 31, 0, 0}},
		{shard.Mem([]uint64{1 << 63}), Summary{1 << 63, 1 << 63, 1 << 63, 0, 0}},
		{shard.Mem([]float32{float32(nan)}), Summary{nan, nan, 0, 1, 0}},
		{shard.Mem([]float32{}), Summary{nan, nan, 0, 0, 0}},
	} {
		src.add(test.data)
		want = append(want, test.Summary)
	}
	for _, window := range []int{128, 1 << 20} {
		got, err := Summarise(t.Context(), &src, src.entries, window)
		if diff := cmp.Diff(want, got, cmpopts.EquateNaNs(), cmpopts.EquateApprox(1e-12, 0)); diff != "" || err != nil {
			t.Errorf("with a window of %d: %v (-want +got):\n%s", window, err, diff)
		}
	}
}

func TestSumsDoNotDependOnTheWindow(t *testing.T) {
	var src source
	for _, dtype := range []shard.DType{shard.F6E2M3, shard.C128, shard.U8} {
		data := make([]byte, 3*16*7)
		for i := range data {
			data[i] = byte(i * dtype.Bits())
		}
		src.add(shard.Mem(data).As(dtype))
	}
	sums, err := Sums(t.Context(), &src, src.entries, 130)
	for i, data := range src.data {
		if err != nil || sums[i] != format.Checksum(data) {
			t.Errorf("%s has the sum %x: %v", src.entries[i].DType, sums[i], err)
		}
	}
}
