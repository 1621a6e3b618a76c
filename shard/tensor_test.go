package shard_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

func TestTensorConstructors(t *testing.T) {
	six, step := make([]float32, 6), 7
	for want, v := range map[string]shard.Value{
		"[2 3]: 24 bytes, [] at [], -1 replicas":      shard.Replicated(shard.Mem(six), 2, 3),
		"[6]: 24 bytes, [] at [], -1 replicas":        shard.Slice(six),
		"[]: 8 bytes, [] at [], -1 replicas":          shard.Scalar(&step),
		"[9 3]: 24 bytes, [2 3] at [4 0], 0 replicas": shard.Rows(shard.Mem(six), 4, 9, 3),
		"[9 3]: 0 bytes, [0 3] at [9 0], 0 replicas":  shard.Rows(shard.Mem(six[:0]), 9, 9, 3),
		"[9 0]: 0 bytes, [0 0] at [0 0], 0 replicas":  shard.Rows(shard.Mem(six[:0]), 0, 9, 0),
	} {
		p := v.Pieces[0]
		got := fmt.Sprintf("%v: %d bytes, %v at %v, %d replicas", v.Shape, p.Data.Size(), p.Shape, p.Offset, p.Replicas)
		if got != want || v.Kind != shard.KindTensor || len(v.Pieces) != 1 {
			t.Errorf("got %s %s, want %s", v.Kind, got, want)
		}
	}
	if err := shard.Scalar(&step).Pieces[0].Data.CopyFrom([]byte{9}, 0); err != nil || step != 9 {
		t.Errorf("a scalar is not a view: %d, %v", step, err)
	}
}

// However a buffer is cut, each param gets exactly its own elements.
func TestFlatStateAtEveryCut(t *testing.T) {
	const flat = "aAbBcCdDeEfFgGhHiI...." // two bytes an element, and padding
	params := []shard.Param{
		{Name: "w", Shape: []int{2, 2}}, {Name: "empty", Shape: []int{0}}, {Name: "scalar"},
		{Name: "box", Shape: []int{4, 4}, Offset: []int{2, 1}, Box: []int{2, 2}},
	}
	want := map[string]string{"w": "aAbBcCdD", "scalar": "eE", "box": "fFgGhHiI"}
	for step := 1; step <= len(flat)/2; step++ {
		for _, onDevice := range []bool{false, true} {
			got := map[string]string{}
			for rank, held := range slices.Collect(slices.Chunk([]byte(flat), 2*step)) {
				data := shard.Mem(held).As(shard.F16)
				if onDevice {
					data = shard.Device(shard.F16, len(held), bytes.NewReader(held), nil)
				}
				for name, v := range shard.FlatState(data, rank*step, params) {
					p := v.Pieces[0]
					part := make([]byte, p.Data.Size())
					if err := p.Data.CopyTo(part, 0); err != nil || !p.Flat || len(part) > 0 && 2*p.Skip != len(got[name]) {
						t.Errorf("%d a rank: %s on rank %d is %+v: %v", step, name, rank, p, err)
					}
					got[name] += string(part)
				}
			}
			for _, p := range params {
				if got[p.Name] != want[p.Name] {
					t.Errorf("%d a rank: %s is %q, want %q", step, p.Name, got[p.Name], want[p.Name])
				}
			}
		}
	}
}

func TestFlatStateGathersBoxesOfOneTensor(t *testing.T) {
	v := shard.FlatState(shard.Mem([]byte("abcd")), 0, []shard.Param{
		{Name: "qkv", Shape: []int{8}, Offset: []int{0}, Box: []int{2}},
		{Name: "qkv", Shape: []int{8}, Offset: []int{4}, Box: []int{2}},
	})["qkv"]
	var got []string
	for _, p := range v.Pieces {
		mem, _ := p.Data.Bytes()
		got = append(got, fmt.Sprint(string(mem), p.Offset, p.Shape))
	}
	if want := []string{"ab[0] [2]", "cd[4] [2]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
