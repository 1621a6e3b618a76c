package format

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

func TestPartsKeepTheirOwnFormsHoweverThoseRepeat(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, distinct := range []int{1, 3, 16, 17, 200} {
		layout := NewLayoutEncoder(0)
		var want []Part
		for i := range 500 {
			shape := []int{1 + rng.IntN(distinct)}
			want = append(want, Part{fmt.Sprintf("%03d", i), &Form{Kind: shard.KindTensor, DType: shard.U8, Shape: shape, Region: region.Whole(shape)}})
			layout.Add(want[i])
		}
		if got, err := DecodeLayout(nil, layout.Bytes()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("with %d forms, other parts were decoded than were encoded; error %v", distinct, err)
		}
	}
}

// A layout is mostly small numbers, so this measures the decoding of those.
func BenchmarkDecodeLayout(b *testing.B) {
	const tensors = 10_000
	layout := NewLayoutEncoder(tensors)
	for i := range tensors {
		layout.Add(Part{fmt.Sprintf("model.layers.%05d.weight", i), &Form{
			Kind: shard.KindTensor, DType: shard.BF16, Shape: []int{8192, 4096},
			Region: region.Region{Offset: []int{1024, 0}, Shape: []int{1024, 4096}, Count: 1024 * 4096},
		}})
	}
	parts := make([]Part, 0, tensors)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := DecodeLayout(parts, layout.Bytes()); err != nil {
			b.Fatal(err)
		}
	}
}
