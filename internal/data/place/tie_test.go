package place

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

func (b deviceBuffer) ReadAt(p []byte, off int64) (int, error) { return copy(p, b[off:]), nil }

// loadBytes loads tensors of bytes, three bytes at a time.
func loadBytes(state shard.State, stored map[string][]byte) error {
	var entries []shard.Entry
	for _, name := range SortedNames(state) {
		entries = append(entries, shard.Entry{Name: name, Kind: shard.KindTensor, DType: shard.U8, Shape: []int{len(stored[name])}})
	}
	plan, err := Match(state, entries, shard.Self)
	if err != nil {
		return err
	}
	for _, pass := range Passes(plan.Targets, entries) {
		for _, t := range pass {
			data := stored[entries[t.Entry].Name]
			for at := 0; at < len(data); at += 3 {
				chunk := data[at:min(at+3, len(data))]
				src := region.Whole([]int{len(data)}).Slice(at, len(chunk))
				if direct := t.Direct(src); direct != nil {
					copy(direct, chunk)
				} else if _, err := t.Put(src, chunk); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func TestOverlappingBuffersLoadExactlyWhenTheyAgree(t *testing.T) {
	const size = 24
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		truth, mem := make([]byte, size), make([]byte, size)
		for i := range truth {
			truth[i] = byte(1 + i)
		}
		state, stored, starts := shard.State{}, map[string][]byte{}, map[string]int{}
		for i := range 2 + rng.IntN(4) {
			name, start := fmt.Sprint("t", i), rng.IntN(size)
			end := start + 1 + rng.IntN(size-start)
			state[name], stored[name], starts[name] = shard.Slice(mem[start:end]), slices.Clone(truth[start:end]), start
		}
		if err := loadBytes(state, stored); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for name, want := range stored {
			if !bytes.HasPrefix(mem[starts[name]:], want) {
				t.Fatalf("seed %d: %s was not loaded", seed, name)
			}
		}

		at := rng.IntN(len(stored["t1"]))
		stored["t1"][at] = 0xff
		var others []string
		for name, start := range starts {
			if i := starts["t1"] + at - start; name != "t1" && i >= 0 && i < len(stored[name]) {
				others = append(others, name)
			}
		}
		err := loadBytes(state, stored)
		named := func(name string) bool {
			return errors.Is(err, shard.ErrMismatch) && strings.Contains(err.Error(), name)
		}
		if others == nil && err != nil || others != nil && (!named("t1") || !slices.ContainsFunc(others, named)) {
			t.Fatalf("seed %d: t1 disagrees with %v, and the error is %v", seed, others, err)
		}
	}
}

type (
	pointerDevice      struct{ deviceBuffer }
	incomparableDevice struct{ deviceBuffer }
	nullDevice         struct{}
)

func (nullDevice) ReadAt(p []byte, _ int64) (int, error)  { return len(p), nil }
func (nullDevice) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }

func TestTiesOnDevices(t *testing.T) {
	buffer := func() deviceBuffer { return make(deviceBuffer, 4) }
	slice, another, pointer, value := buffer(), buffer(), &pointerDevice{buffer()}, incomparableDevice{buffer()}
	opaque := shard.Device(shard.U8, 4, value, value)
	view := shard.FlatState(opaque, 0, []shard.Param{{Name: "all", Shape: []int{4}}})["all"].Pieces[0].Data
	for name, c := range map[string]struct {
		a, b shard.Data
		tied bool
	}{
		"one pointer":          {shard.Device(shard.U8, 4, pointer, pointer), shard.Device(shard.U8, 4, pointer, pointer), true},
		"one slice":            {shard.Device(shard.U8, 4, slice, slice), shard.Device(shard.U8, 4, slice, slice), true},
		"one Data":             {opaque, opaque, true},
		"a view of one Data":   {opaque, view, true},
		"two slices":           {shard.Device(shard.U8, 4, slice, slice), shard.Device(shard.U8, 4, another, another), false},
		"a sink":               {shard.Device(shard.U8, 4, nil, pointer), shard.Device(shard.U8, 4, nil, pointer), false},
		"a device of no state": {shard.Device(shard.U8, 4, nullDevice{}, nullDevice{}), shard.Device(shard.U8, 4, nullDevice{}, nullDevice{}), false},
	} {
		state := shard.State{"a": shard.Replicated(c.a, 4), "b": shard.Replicated(c.b, 4)}
		if err := loadBytes(state, map[string][]byte{"a": {1, 2, 3, 4}, "b": {1, 2, 3, 4}}); err != nil {
			t.Errorf("%s, with equal tensors: %v", name, err)
		}
		err := loadBytes(state, map[string][]byte{"a": {1, 2, 3, 4}, "b": {1, 2, 3, 5}})
		if c.tied && !errors.Is(err, shard.ErrMismatch) || !c.tied && err != nil {
			t.Errorf("%s, with different tensors: %v", name, err)
		}
	}
}

// BenchmarkPasses is the usual case, in which many small tensors share nothing.
func BenchmarkPasses(b *testing.B) {
	const n, size = 100_000, 16
	memory := make([]byte, n*size)
	targets, entries := make([]Target, n), make([]shard.Entry, n)
	for i, at := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		targets[i] = Target{Entry: i, data: shard.Mem(memory[at*size:][:size])}
	}
	for b.Loop() {
		Passes(targets, entries)
	}
}
