package upkeep_test

import (
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

func TestSharedShardsAreCountedOnceAndFreedByNobody(t *testing.T) {
	id := func(seq int64) format.ID { return format.ID{Generation: 1, Seq: seq} }
	total, frees := upkeep.Usage([]catalog.Row{
		{ID: id(2), Stored: 100},
		{ID: id(3), Stored: 10, Borrows: []catalog.Borrow{{Save: id(2), Bytes: 60}}},
		{ID: id(4), Stored: 1, Borrows: []catalog.Borrow{{Save: id(1), Bytes: 1000}}},
	})
	if want := []int64{40, 10, 1001}; total != 1111 || !slices.Equal(frees, want) {
		t.Errorf("got %d and %v, want 1111 and %v", total, frees, want)
	}
}
