package main

import (
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier/open"
)

func TestResumesInAnotherLayout(t *testing.T) {
	location := t.TempDir()
	want := newRank(layout{1, 1}, 0) // never saved or restored
	for i, l := range []layout{{2, 2}, {3, 3}, {1, 7}, {5, 1}} {
		from, err := run(t.Context(), location, l, int64(5*(i+1)))
		if err != nil || from != int64(5*i) {
			t.Fatalf("%v resumed from step %d, want %d: %v", l, from, 5*i, err)
		}
		for range 5 {
			step([]*rank{want})
		}
	}

	store, err := open.URL(t.Context(), location)
	must(t, err)
	saved, err := checkpoint.OpenRun(t.Context(), store, checkpoint.RunOptions{ReadOnly: true})
	must(t, err)
	snapshot, err := saved.Open(t.Context(), checkpoint.Latest())
	must(t, err)
	got := newRank(layout{1, 1}, 0)
	must(t, snapshot.Load(t.Context(), got.state()))
	must(t, snapshot.Close())
	if !slices.Equal(got.weights, want.weights) || !slices.Equal(got.momentum, want.momentum) || slices.Max(got.momentum) == 0 {
		t.Errorf("after four layouts:\n%v\n%v\nwant:\n%v\n%v", got.weights, got.momentum, want.weights, want.momentum)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
