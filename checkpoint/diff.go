package checkpoint

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/measure"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/shard"
)

// Change is how a value differs between two checkpoints.
type Change string

// The changes. A value that has both another shape and another type is reshaped.
const (
	ChangeNone     Change = "same"
	ChangeBytes    Change = "changed"
	ChangeType     Change = "retyped"
	ChangeShape    Change = "reshaped"
	ChangeAddition Change = "added"
	ChangeRemoval  Change = "removed"
)

// Difference is what [Diff] found of one value.
type Difference struct {
	Change Change
	// From and To are the value's entries. One is nil if it was added or removed.
	From, To *shard.Entry
}

// Entry returns To, or else From.
func (d Difference) Entry() shard.Entry { return *cmp.Or(d.To, d.From) }

// Diff compares two checkpoints, of one run or of two, bit for bit. It returns an item for each
// value that either has, ordered by name and then owner. If include is not nil, it compares only
// the names which that accepts.
//
// It goes by the checksums that were taken when the values were saved, and so reads only the
// shards' indexes. The exception is a value that the two have cut into chunks differently, as after
// resharding. That is read from both.
func Diff(ctx context.Context, from, to *Snapshot, include func(name string) bool) ([]Difference, error) {
	fromPrints, err := from.fingerprints(ctx)
	if err != nil {
		return nil, err
	}
	toPrints, err := to.fingerprints(ctx)
	if err != nil {
		return nil, err
	}
	var all []Difference
	var undecided []int
	for _, pair := range pairUp(from.Entries(), to.Entries()) {
		d := Difference{From: entryAt(from, pair[0]), To: entryAt(to, pair[1])}
		if include != nil && !include(d.Entry().Name) {
			continue
		}
		d.Change = changeOfEntry(d.From, d.To)
		if d.Change == ChangeNone {
			if a, b := fromPrints[pair[0]], toPrints[pair[1]]; a.Cut != b.Cut {
				undecided = append(undecided, len(all))
			} else if a.Content != b.Content {
				d.Change = ChangeBytes
			}
		}
		all = append(all, d)
	}
	if err := compareBytes(ctx, from, to, all, undecided); err != nil {
		return nil, err
	}
	return all, nil
}

func (s *Snapshot) fingerprints(ctx context.Context) ([]fetch.Fingerprint, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	prints, err := s.fetcher.Fingerprints(ctx)
	return prints, s.explain(ctx, err)
}

// pairUp returns the index of each value in both lists, in order. It is -1 where one lacks it.
func pairUp(from, to []shard.Entry) (pairs [][2]int) {
	for i, e := range from {
		j, found := place.Find(to, e.Name, e.Owner)
		if !found {
			j = -1
		}
		pairs = append(pairs, [2]int{i, j})
	}
	for j, e := range to {
		if _, found := place.Find(from, e.Name, e.Owner); !found {
			pairs = append(pairs, [2]int{-1, j})
		}
	}
	entry := func(pair [2]int) *shard.Entry {
		if pair[0] < 0 {
			return &to[pair[1]]
		}
		return &from[pair[0]]
	}
	slices.SortFunc(pairs, func(a, b [2]int) int {
		return cmp.Or(strings.Compare(entry(a).Name, entry(b).Name), cmp.Compare(entry(a).Owner, entry(b).Owner))
	})
	return pairs
}

func entryAt(s *Snapshot, i int) *shard.Entry {
	if i < 0 {
		return nil
	}
	return new(s.Entries()[i])
}

// changeOfEntry returns what the entries alone show.
func changeOfEntry(from, to *shard.Entry) Change {
	switch {
	case from == nil:
		return ChangeAddition
	case to == nil:
		return ChangeRemoval
	case from.Kind == to.Kind && !slices.Equal(from.Shape, to.Shape):
		return ChangeShape
	case from.Kind != to.Kind || from.DType != to.DType:
		return ChangeType
	case from.Size != to.Size:
		return ChangeBytes
	}
	return ChangeNone
}

// compareBytes reads the values at the given indexes of all, and marks those that differ.
func compareBytes(ctx context.Context, from, to *Snapshot, all []Difference, indexes []int) error {
	if len(indexes) == 0 {
		return nil
	}
	entries := make([]shard.Entry, len(indexes))
	for n, i := range indexes {
		entries[n] = all[i].Entry()
	}
	fromSums, err := measure.Sums(ctx, from, entries, measure.Window)
	if err != nil {
		return err
	}
	toSums, err := measure.Sums(ctx, to, entries, measure.Window)
	if err != nil {
		return err
	}
	for n, i := range indexes {
		if fromSums[n] != toSums[n] {
			all[i].Change = ChangeBytes
		}
	}
	return nil
}
