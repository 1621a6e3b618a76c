package pack

import (
	"errors"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

func TestNewReportsEveryInvalidValue(t *testing.T) {
	invalid := shard.State{
		"zero":           {},
		"no pieces":      shard.Tensor([]int{4}),
		"too short":      shard.Replicated(shard.Mem(noise(3)), 4),
		"another rank's": shard.FromRank(1, shard.Slice(noise(4))),
		"third of two":   shard.Tensor([]int{4}, shard.Piece{Data: shard.Mem(noise(4)), Replica: 2, Replicas: 2}),
	}
	_, err := New(invalid, Options{World: 2, ChunkSize: testChunk})
	if !errors.Is(err, shard.ErrInvalid) {
		t.Fatalf("got %v", err)
	}
	for name := range invalid {
		if !strings.Contains(err.Error(), `"`+name+`"`) {
			t.Errorf("%q is not in the error: %v", name, err)
		}
	}
}

func TestOnlyRankZeroWritesASharedObject(t *testing.T) {
	shared, own := 1, 2
	state := shard.State{"a": shard.JSON(&shared), "b": shard.PerRank(shard.JSON(&own))}
	for rank, want := range []string{"12", "2"} {
		feed := newFeed(t, newState(t, state, Options{Rank: rank, World: 2, ChunkSize: testChunk}))
		got := strings.ReplaceAll(string(readAll(t, feed)), "\n", "")
		if got != want || len(feed.Info.Witnesses) != 1 {
			t.Errorf("rank %d wrote %q with %d witnesses, want %q with one", rank, got, len(feed.Info.Witnesses), want)
		}
	}
}
