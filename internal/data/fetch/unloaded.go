package fetch

import (
	"iter"
	"slices"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// NameSet is some of a checkpoint's names. It has a bit for each, in order, so that it is small
// enough for every rank to send. The empty set is nil.
type NameSet []byte

// Intersect returns the names that are in both sets.
func (s NameSet) Intersect(other NameSet) NameSet {
	both := slices.Clone(s[:min(len(s), len(other))])
	for i := range both {
		both[i] &= other[i]
	}
	if !slices.ContainsFunc(both, func(b byte) bool { return b != 0 }) {
		return nil
	}
	return both
}

// noteLoaded records the entries that a plan has read.
func (f *Fetcher) noteLoaded(plan place.Plan) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range plan.Targets {
		t := &plan.Targets[i]
		size := f.Manifest.Entries[t.Entry].DType.Size(t.Region.Count)
		if t.Replicated {
			size /= max(f.World, 1)
		}
		f.loaded[t.Entry], f.share = true, f.share+int64(size)
	}
	for i := range plan.Objects {
		o := &plan.Objects[i]
		f.loaded[o.Entry] = true
		if e := &f.Manifest.Entries[o.Entry]; f.Rank == 0 || e.Owner != shard.Shared {
			f.share += int64(e.Size)
		}
	}
}

// Share estimates how many bytes this rank would write, if it saved what it has loaded.
func (f *Fetcher) Share() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.share
}

// Unloaded returns the names of which Load has read nothing, from any rank's value. An empty
// tensor has nothing to read, and is not among them. Nor is a side file.
func (f *Fetcher) Unloaded() (set NameSet) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for n, span := range f.names() {
		e := &f.Manifest.Entries[span.first]
		isEmpty := e.Kind == shard.KindTensor && e.Size == 0 && span.end == span.first+1
		if slices.Contains(f.loaded[span.first:span.end], true) || isEmpty || format.IsSideFile(e) {
			continue
		}
		set = append(set, make(NameSet, n/8+1-len(set))...)
		set[n/8] |= 1 << (n % 8)
	}
	return set
}

// Names lists a set, in order.
func (f *Fetcher) Names(set NameSet) (names []string) {
	for n, span := range f.names() {
		if n/8 >= len(set) {
			break
		}
		if set[n/8]&(1<<(n%8)) != 0 {
			names = append(names, f.Manifest.Entries[span.first].Name)
		}
	}
	return names
}

// entrySpan is the entries that have one name: one for each rank if the value is per-rank.
type entrySpan struct{ first, end int }

// names yields the number of each name, and its entries.
func (f *Fetcher) names() iter.Seq2[int, entrySpan] {
	entries := f.Manifest.Entries
	return func(yield func(int, entrySpan) bool) {
		for n, end := 0, 0; end < len(entries); n++ {
			first := end
			for end < len(entries) && entries[end].Name == entries[first].Name {
				end++
			}
			if !yield(n, entrySpan{first, end}) {
				return
			}
		}
	}
}
