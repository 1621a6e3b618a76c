package shard_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/shard"
)

func TestJSONReplacesTheWholeValue(t *testing.T) {
	type cursor struct {
		Epoch int `json:",omitempty"`
		Seen  map[string]int
	}
	var saved cursor
	v := shard.JSON(&saved)
	saved.Seen = map[string]int{"a": 1} // read when saved, not when described
	var stored bytes.Buffer
	got := cursor{Epoch: 3, Seen: map[string]int{"stale": 2}}
	if err := errors.Join(v.Save(&stored), shard.JSON(&got).Load(&stored)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(saved, got); diff != "" {
		t.Error(diff)
	}
	if err := shard.JSON(&got).Load(strings.NewReader(`{"Epoch":5,"Seen":"x"}`)); err == nil || !cmp.Equal(saved, got) {
		t.Errorf("a failed load left %+v: %v", got, err)
	}
}

func TestBinaryResumesAGenerator(t *testing.T) {
	saved, got := rand.NewPCG(1, 2), rand.NewPCG(0, 0)
	var stored bytes.Buffer
	if err := errors.Join(shard.Binary(saved).Save(&stored), shard.Binary(got).Load(&stored)); err != nil || *saved != *got {
		t.Errorf("got %v, want %v: %v", got, saved, err)
	}
	if shard.Binary(got).Load(strings.NewReader("junk")) == nil {
		t.Error("junk was loaded")
	}
}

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
