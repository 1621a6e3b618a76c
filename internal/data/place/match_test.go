package place

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

func savedEntries() []shard.Entry {
	return []shard.Entry{
		{Name: "cursor", Kind: shard.KindJSON},
		{Name: "packed", Kind: shard.KindTensor, DType: shard.F4, Shape: []int{2, 4}},
		{Name: "rng", Owner: shard.Rank(0), Kind: shard.KindBinary},
		{Name: "rng", Owner: shard.Rank(1), Kind: shard.KindBinary},
		{Name: "w", Kind: shard.KindTensor, DType: shard.F32, Shape: []int{2, 3}},
	}
}

func floats(n int) shard.Data { return shard.Mem(make([]float32, n)) }

func stream() shard.Value { return shard.Stream(nil, func(io.Reader) error { return nil }) }

type problem struct {
	name  string
	value shard.Value
	want  string
}

func wantProblems(t *testing.T, sentinel error, problems []problem) {
	t.Helper()
	for _, p := range problems {
		_, err := Match(shard.State{p.name: p.value}, savedEntries(), shard.Self)
		if !errors.Is(err, sentinel) || !strings.Contains(err.Error(), fmt.Sprintf("%q: ", p.name)) || !strings.Contains(err.Error(), p.want) {
			t.Errorf("got %v, want %v about %q: %s", err, sentinel, p.name, p.want)
		}
	}
}

func TestInvalidValues(t *testing.T) {
	w := func(pieces ...shard.Piece) shard.Value { return shard.Tensor([]int{2, 3}, pieces...) }
	oneByte := shard.Mem([]byte{0}).As(shard.F4)
	wantProblems(t, shard.ErrInvalid, []problem{
		{"w", shard.Value{}, "neither a tensor nor an object"},
		{"w", shard.Tensor(make([]int, 33)), "33 dimensions are over the limit"},
		{"w", shard.Tensor([]int{-1}), "negative dimension"},
		{"w", shard.Tensor([]int{1 << 40, 1 << 40}), "over the limit of 281474976710656 elements"},
		{"w", w(shard.Piece{}), `unknown element type ""`},
		{"w", w(shard.Piece{Data: floats(6)}, shard.Piece{Data: floats(6).As(shard.I32)}), "pieces of both F32 and I32"},
		{"w", w(shard.Piece{Data: shard.Mem(make([]byte, 25)).As(shard.F32)}), "25 bytes are not a whole number of F32"},
		{"w", w(shard.Piece{Data: shard.Device(shard.F32, -4, nil, nil)}), "-4 bytes"},
		{"w", w(shard.Piece{Data: floats(6), Skip: 1}), "a Skip but is not Flat"},
		{"w", w(shard.Piece{Data: floats(5)}), "has 5 F32 elements, not 6"},
		{"w", w(shard.Piece{Data: floats(6), Shape: []int{6}}), "does not have the dimensions of [2 3]"},
		{"w", w(shard.Piece{Data: floats(3), Flat: true, Skip: 4}), "3 elements after the first 4 are not inside"},
		{"w", shard.Rows(floats(6), 1, 2, 3), "[2 3] at [1 0] is not inside [2 3]"},
		{"w", shard.Rows(floats(4), 0, 2, 3), "has 4 F32 elements, not 3"},
		{"w", shard.Rows(floats(1), 0), "does not have the dimensions"},
		{"w", shard.Scalar[float32](nil), "has 0 F32 elements, not 1"},
		{"packed", shard.Tensor([]int{2, 4}, shard.Piece{Data: oneByte, Shape: []int{2, 1}}), "start and end on a byte"},
		{"packed", shard.Tensor([]int{2, 4}, shard.Piece{Data: oneByte, Flat: true, Skip: 1}), "start and end on a byte"},
		{"cursor", shard.JSON[int](nil), "nothing to load into"},
		{"cursor", shard.Stream(nil, nil), "nothing to load into"},
		{"rng", shard.FromRank(0, shard.Binary(nil)), "nothing to load into"},
	})
	if err := CheckValue(strings.Repeat("n", 4097), new(stream())); err == nil || !strings.Contains(err.Error(), "limit of 4096 bytes") {
		t.Errorf("a long name gives %v", err)
	}
}

func TestMismatches(t *testing.T) {
	rng := shard.Binary(rand.NewPCG(1, 2))
	wantProblems(t, shard.ErrMismatch, []problem{
		{"absent", rng, "no value of this name was saved"},
		{"zebra", rng, "no value of this name was saved"},
		{"cursor", shard.PerRank(stream()), "saved as shared by all ranks"},
		{"rng", rng, "ask for it with shard.PerRank or shard.FromRank"},
		{"rng", shard.PerRank(rng), "on another world size"},
		{"rng", shard.FromRank(2, rng), "but not by rank 2"},
		{"cursor", rng, "saved as json, asked for as binary"},
		{"w", stream(), "saved as tensor, asked for as stream"},
		{"w", shard.Replicated(floats(6), 3, 2), "saved as F32[2 3], asked for as F32[3 2]"},
		{"w", shard.Replicated(floats(3).As(shard.BF16), 2, 3), "asked for as BF16[2 3]; shard.Converted allows"},
		{"w", shard.Converted(shard.Replicated(floats(6).As(shard.I32), 2, 3)), "asked for as I32[2 3]"},
	})
}

func TestMatchReportsProblemsTogether(t *testing.T) {
	state := shard.State{"cursor": shard.Value{}}
	for i := range 102 {
		state[fmt.Sprint("x", i)] = stream()
	}
	_, err := Match(state, savedEntries(), shard.Self)
	if !errors.Is(err, shard.ErrInvalid) || !errors.Is(err, shard.ErrMismatch) {
		t.Fatalf("got %v", err)
	}
	if lines := strings.Split(err.Error(), "\n"); len(lines) != 101 || lines[100] != "and 3 more" {
		t.Errorf("got %d lines, ending in %q", len(lines), lines[len(lines)-1])
	}
}

// A small state among many entries is searched for, and a large one walked.
func TestMatchPlansInEntryOrder(t *testing.T) {
	state := shard.State{
		"w": shard.Tensor([]int{2, 3},
			shard.Piece{Data: floats(0), Flat: true},
			shard.Piece{Data: floats(3), Shape: []int{1, 3}, Replicas: 2},
			shard.Piece{Data: floats(2), Flat: true, Skip: 4}),
		"rng":    shard.PerRank(stream()),
		"cursor": stream(),
	}
	for _, extra := range []int{0, 100} {
		entries := savedEntries()
		for i := range extra {
			entries = append(entries, shard.Entry{Name: fmt.Sprintf("x%03d", i)})
		}
		plan, err := Match(state, entries, shard.Rank(1))
		var got []string
		for _, o := range plan.Objects {
			got = append(got, fmt.Sprint(o.Entry))
		}
		for _, target := range plan.Targets {
			got = append(got, fmt.Sprint(target.Entry, target.Region, target.Replicated))
		}
		if want := []string{"0", "3", "4 {[0 0] [1 3] 0 3} true", "4 {[0 0] [2 3] 4 2} false"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	}
}
