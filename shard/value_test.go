package shard_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/shard"
)

func TestWithAttrLeavesTheOriginal(t *testing.T) {
	first := shard.Slice([]byte{1}).WithAttr("a", "1")
	second := first.WithAttr("a", "2").WithAttr("b", "3")
	if diff := cmp.Diff([]map[string]string{{"a": "1"}, {"a": "2", "b": "3"}}, []map[string]string{first.Attrs, second.Attrs}); diff != "" {
		t.Error(diff)
	}
}

func TestOwners(t *testing.T) {
	for _, want := range []int{0, 5} {
		if got, ok := shard.FromRank(want, shard.Value{}).Owner.Rank(); !ok || got != want {
			t.Errorf("rank %d came back as %d, %t", want, got, ok)
		}
	}
	owners := map[shard.Owner]bool{shard.Shared: true, shard.PerRank(shard.Value{}).Owner: true, shard.Rank(-1): true}
	for owner := range owners {
		if _, ok := owner.Rank(); ok || len(owners) != 3 {
			t.Errorf("owner %d names a rank, or is not distinct", owner)
		}
	}
}
