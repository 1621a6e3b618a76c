package format

import (
	"slices"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

// Format 1 has no fields for a shard's NaN scan or its history, so they travel in the names of
// witnesses, as samples do. The sums are all zero, so a committer that knows nothing of these
// notes finds no disagreement.
const (
	nanMark     = "CAIRN.NAN......."
	historyMark = "CAIRN.HISTORY..."
)

// NaNScan is what the upload of a shard has found.
type NaNScan struct {
	// Whole says that no float has gone unseen, so the tensors that are not listed have no NaN.
	Whole   bool
	Tensors []NameHash
}

// Set returns the tensors that hold NaN, as a set.
func (s NaNScan) Set() map[NameHash]bool {
	set := make(map[NameHash]bool, len(s.Tensors))
	for _, name := range s.Tensors {
		set[name] = true
	}
	return set
}

// appendNotes returns the witnesses followed by those that hold the info's notes.
func (info *Info) appendNotes(witnesses []Witness) []Witness {
	witnesses = slices.Clip(witnesses)
	note := func(mark string, name []byte) {
		witnesses = append(witnesses, Witness{Name: string(name), Piece: Sum([]byte(mark))})
	}
	if info.NaN.Whole {
		note(nanMark, nil)
	}
	for batch := range slices.Chunk(info.NaN.Tensors, limit.NameBytes/len(NameHash{})) {
		var packed []byte
		for _, hash := range batch {
			packed = append(packed, hash[:]...)
		}
		note(nanMark, packed)
	}
	if info.Labels.History != 0 {
		var name encoder
		name.uint(int(info.Labels.History))
		note(historyMark, name)
	}
	return witnesses
}

// takeNotes is the inverse of appendNotes.
func (info *Info) takeNotes() {
	others := info.Witnesses[:0]
	for _, w := range info.Witnesses {
		switch string(w.Piece[:]) {
		case nanMark:
			info.NaN.Whole = info.NaN.Whole || w.Name == ""
			for rest := []byte(w.Name); len(rest) >= len(NameHash{}); rest = rest[len(NameHash{}):] {
				info.NaN.Tensors = append(info.NaN.Tensors, NameHash(rest))
			}
		case historyMark:
			info.Labels.History = int64((&decoder{rest: w.Name}).uint(maxNumber))
		default:
			others = append(others, w)
		}
	}
	info.Witnesses = others
}
