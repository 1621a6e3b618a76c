package retention

import (
	"cmp"
	"math"
	"slices"
)

// applyCap enforces MaxBytes. It admits the most valuable checkpoints until one does
// not fit. That has the same result as removing the least valuable until the rest
// fit, and never has to work out what a removal would free.
func (pl *plan) applyCap() {
	if pl.MaxBytes == 0 {
		return
	}
	kept := slices.DeleteFunc(slices.Clone(pl.all), func(r *row) bool { return !r.Keep })
	slices.SortStableFunc(kept, func(a, b *row) int {
		return cmp.Or(cmp.Compare(b.worth, a.worth), cmp.Compare(a.bestRank, b.bestRank))
	})

	limit := size(pl.MaxBytes)
	paid := make(map[string]int64) // by extent key
	var total int64
	var full bool
	for _, r := range kept {
		extra := extraBytes(paid, r.Extents)
		full = full || extra > pl.MaxBytes-total
		switch {
		case !full:
		case r.worth == worthProtected:
			r.note("protected, although over the cap of " + limit)
		case extra == 0:
			r.note("removing it would free nothing")
		default:
			*r.Decision = Decision{Reasons: []string{"over the cap of " + limit}}
			continue
		}
		total = addBytes(total, extra)
		for _, e := range r.Extents {
			paid[e.Key] = max(paid[e.Key], e.Bytes)
		}
	}
}

// extraBytes returns what extents cost beyond what is already paid for.
func extraBytes(paid map[string]int64, extents []Extent) int64 {
	var extra int64
	need := make(map[string]int64) // a key may repeat within one checkpoint
	for _, e := range extents {
		if have := max(paid[e.Key], need[e.Key]); e.Bytes > have {
			extra = addBytes(extra, e.Bytes-have)
			need[e.Key] = e.Bytes
		}
	}
	return extra
}

// addBytes adds two sizes without overflowing.
func addBytes(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
