package group

import (
	"maps"
	"testing"
)

func TestABoardHasTheNotesOfOneDirectory(t *testing.T) {
	ranks, _ := newRanks(2)
	a, b := Board[int]{Group: ranks[0]}, Board[int]{Group: ranks[1]}
	a.SetDir("first")
	b.SetDir("first")
	must(t, a.Post(t.Context(), "x", 1))
	must(t, b.Post(t.Context(), "y", 2))
	must(t, b.Refresh(t.Context()))
	if want := map[string]int{"x": 1, "y": 2}; !maps.Equal(b.Notes, want) {
		t.Errorf("the notes are %v, want %v", b.Notes, want)
	}

	b.SetDir("second")
	must(t, b.Refresh(t.Context()))
	if len(b.Notes) > 0 {
		t.Errorf("the notes of another directory are %v", b.Notes)
	}
}
