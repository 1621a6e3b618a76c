package format

import (
	"fmt"
	"testing"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// A layout is mostly small numbers, so this measures the decoding of those.
func BenchmarkDecodeLayout(b *testing.B) {
	const tensors = 10_000
	layout := NewLayoutEncoder(tensors)
	for i := range tensors {
		layout.Add(&Part{
			Name: fmt.Sprintf("model.layers.%05d.weight", i), Kind: shard.KindTensor, DType: shard.BF16, Shape: []int{8192, 4096},
			Region: region.Region{Offset: []int{1024, 0}, Shape: []int{1024, 4096}, Count: 1024 * 4096},
		})
	}
	parts := make([]Part, 0, tensors)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := DecodeLayout(parts, layout.Bytes()); err != nil {
			b.Fatal(err)
		}
	}
}
