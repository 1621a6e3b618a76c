package pack

import (
	"bytes"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

func TestACapturedStateNoLongerUsesTheCallersBuffers(t *testing.T) {
	tensor, device, stream := noise(700), noise(300), noise(500)
	want := slices.Concat(tensor, device, stream)
	s := newState(t, shard.State{
		"a": shard.Slice(tensor),
		"b": shard.Replicated(shard.Device(shard.U8, len(device), bytes.NewReader(device), nil), len(device)),
		"c": streamOf(stream),
	}, alone)
	if err := s.Capture(t.Context(), &Arena{}); err != nil {
		t.Fatal(err)
	}
	clear(tensor)
	clear(device)
	clear(stream)
	for try := range 2 {
		if !s.Repeatable() || !s.InMemory() || !bytes.Equal(readAll(t, newFeed(t, s)), want) {
			t.Errorf("try %d does not give the state as it was captured", try)
		}
	}
}
