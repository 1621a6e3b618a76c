package checkpoint

import (
	"context"
	"slices"

	"github.com/cairnckpt/cairn/internal/data/measure"
	"github.com/cairnckpt/cairn/shard"
)

// Summary is the statistics of one tensor.
type Summary struct {
	Entry shard.Entry
	// Min, Max and the Euclidean Norm are those of the finite elements. The first two are NaN if
	// there are none, and are rounded for a whole number beyond 2^53.
	Min, Max, Norm float64
	NaN, Inf       int64 // how many elements are not finite
}

// Summarise reads every tensor, or those whose names include accepts, and returns their statistics
// in the order of the entries. Its memory does not grow with their size.
//
// It takes whole numbers, and the floats that [shard.Converted] does. It passes over other types.
func (s *Snapshot) Summarise(ctx context.Context, include func(name string) bool) ([]Summary, error) {
	entries := slices.DeleteFunc(slices.Clone(s.Entries()), func(e shard.Entry) bool {
		return !measure.HasNumbers(&e) || include != nil && !include(e.Name)
	})
	measured, err := measure.Summarise(ctx, s, entries, measure.Window)
	if err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(entries))
	for i, m := range measured {
		summaries[i] = Summary{entries[i], m.Min, m.Max, m.Norm, m.NaN, m.Inf}
	}
	return summaries, nil
}
