package fetch

import (
	"testing"

	"github.com/cairnckpt/cairn/internal/format"
)

func TestVerifyIsNotMisledByAGoodCopyOnTheNode(t *testing.T) {
	fromEachSource(t, func(x *fixture) {
		x.corruptStore(3)
		damages, err := x.open(1).Verify(x.Context(), &Verified{}, func(int) {})
		if err != nil || len(damages) != 1 {
			x.Errorf("it found %v, with error %v", damages, err)
		}
	})
}

func TestVerifyReadsALendersChunksOnce(t *testing.T) {
	x := newFixture(t)
	known := &Verified{Lenders: map[format.ID]bool{x.save.ID: true}}
	for range 2 {
		counted := 0
		damages, err := x.open(1).Verify(t.Context(), known, func(n int) { counted += n })
		if err != nil || len(damages) > 0 || counted != len(x.weights) {
			t.Errorf("it counted %d bytes and found %v, with error %v", counted, damages, err)
		}
		x.wantDownloaded(chunkCount)
	}
}
