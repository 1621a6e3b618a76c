package place

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/cairnckpt/cairn/shard"
)

// Passes orders the work on targets that may share buffers, as tied weights do.
// In the first pass each byte is filled by exactly one target. If any bytes are
// shared there is a second, in which the other targets that want them only
// compare, and Put gives [shard.ErrMismatch] for a difference.
//
// Finish one pass before starting the next. Each keeps the order of targets.
func Passes(targets []Target, entries []shard.Entry) [][]Target {
	ties := map[int]tie{}
	for _, extents := range extentsBySpace(targets) {
		findTies(ties, extents, func(target int) string { return entries[targets[target].Entry].Name })
	}
	if len(ties) == 0 {
		return [][]Target{targets}
	}
	var fill, check []Target
	for i, t := range targets {
		filling, tied := ties[i]
		if !tied {
			fill = append(fill, t)
			continue
		}
		if filling.shared < t.data.Size() {
			t.tie = &filling
			fill = append(fill, t)
		}
		checking := filling
		checking.check = true
		t.tie = &checking
		check = append(check, t)
	}
	return [][]Target{fill, check}
}

// extent is the range of addresses of a target's buffer.
type extent struct {
	start, end uint64
	target     int
}

// extentsBySpace groups the targets by address space: the host's memory, or a device's.
func extentsBySpace(targets []Target) map[any][]extent {
	spaces := map[any][]extent{}
	host := make([]extent, 0, len(targets)) // Nearly all are there, and so need no lookup.
	for i := range targets {
		space, start, known := targets[i].data.Address()
		e := extent{start, start + uint64(targets[i].data.Size()), i}
		if known && space == nil {
			host = append(host, e)
		} else if known {
			spaces[space] = append(spaces[space], e)
		}
	}
	spaces[nil] = host
	return spaces
}

// tie describes a target whose buffer starts with bytes that others fill.
type tie struct {
	name   string
	start  uint64 // the address of the buffer
	shared int    // how many bytes the others fill
	check  bool   // the target compares those bytes, and does not fill the rest

	// The targets that fill the addresses up to the end of those bytes, in order.
	fillers []filler
}

// filler is a target that fills its buffer from where the filler before it ends.
type filler struct {
	name string
	end  uint64
}

// findTies gives each byte of one address space to the first extent, by address,
// that has it. What an extent leaves to others is therefore always its start.
func findTies(ties map[int]tie, extents []extent, name func(target int) string) {
	slices.SortFunc(extents, func(a, b extent) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return cmp.Or(cmp.Compare(b.end, a.end), cmp.Compare(a.target, b.target))
	})
	if !anyOverlap(extents) {
		return
	}
	fillers := make([]filler, 0, len(extents))
	var filled uint64
	for _, e := range extents {
		if e.start < filled {
			ties[e.target] = tie{name: name(e.target), start: e.start, shared: int(min(filled, e.end) - e.start), fillers: fillers}
		}
		if e.end > filled {
			fillers = append(fillers, filler{name(e.target), e.end})
			filled = e.end
		}
	}
}

// anyOverlap needs the extents in order of their starts.
func anyOverlap(extents []extent) bool {
	for i := 1; i < len(extents); i++ {
		if extents[i].start < extents[i-1].end {
			return true
		}
	}
	return false
}

// compare checks that data already holds want at an offset.
func (t *tie) compare(data shard.Data, want []byte, at int) error {
	got, inMemory := data.Bytes()
	if inMemory {
		got = got[at:][:len(want)]
	} else {
		got = make([]byte, len(want))
		if err := data.CopyTo(got, at); err != nil {
			return err
		}
	}
	if bytes.Equal(got, want) {
		return nil
	}
	same := 0
	for same < len(want)-1 && got[same] == want[same] {
		same++
	}
	address := t.start + uint64(at+same)
	other := t.fillers[sort.Search(len(t.fillers), func(i int) bool { return t.fillers[i].end > address })]
	return fmt.Errorf("%w: %.200q and %.200q share a buffer, but were saved with different values: give each its own buffer, or leave one out of the state",
		shard.ErrMismatch, other.name, t.name)
}
