package fetch

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/format"
)

// shardReader reads the chunks of one shard from its sources.
type shardReader struct {
	*Fetcher
	index   *format.Index // of the spool's copy if there is one, and otherwise of the store's
	sources sources
	blocks  []int32 // by chunk, in a job that has peers: see [blocksOf]
}

func (r *shardReader) close() {
	for _, s := range r.sources {
		s.close()
	}
}

// read delivers the given chunks, which are in ascending order. It cuts them into spans,
// and reads as many at once as the Fetcher has idle workers. The sink is not called after
// read has returned.
func (r *shardReader) read(ctx context.Context, chunks []int, to sink) error {
	spans := spansOf(r.index.Chunks, r.blocks, chunks)
	g, ctx := errgroup.WithContext(ctx)
	for _, span := range rotate(spans, r.Rank, r.World) {
		w, err := r.takeWorker(ctx)
		if err != nil {
			g.Go(func() error { return err }) // a span's own error, if there is one, came first
			break
		}
		g.Go(func() error {
			defer r.returnWorker(w)
			return r.sources.read(ctx, request{chunks: span, to: to, worker: w})
		})
	}
	return g.Wait()
}

const (
	maxSpan = 8 << 20  // the most stored bytes in a span
	maxGap  = 64 << 10 // reading this many unwanted bytes is cheaper than another request
)

// spansOf cuts chunks, which are in ascending order, into spans. It takes those of each lender
// together, since a tensor that has changed here and there alternates between lenders. If blocks
// is not nil, no span crosses the end of a block.
func spansOf(table []format.Chunk, blocks []int32, chunks []int) (spans [][]int) {
	order := func(a, b int) int {
		if blocks != nil && blocks[a] != blocks[b] {
			return cmp.Compare(blocks[a], blocks[b])
		}
		return cmp.Compare(table[a].Lender, table[b].Lender)
	}
	if !slices.IsSortedFunc(chunks, order) {
		chunks = slices.SortedStableFunc(slices.Values(chunks), order)
	}
	for len(chunks) > 0 {
		n := nextSpan(table, chunks)
		for order(chunks[0], chunks[n-1]) != 0 {
			n--
		}
		spans, chunks = append(spans, chunks[:n]), chunks[n:]
	}
	return spans
}

// nextSpan returns how many of the chunks, from the first on, one ranged read can bring.
func nextSpan(table []format.Chunk, chunks []int) int {
	first := &table[chunks[0]]
	prev, plain := first, int(first.Plain)
	for n := 1; n < len(chunks); n++ {
		c := &table[chunks[n]]
		plain += int(c.Plain)
		gap := c.Offset - prev.End()
		if c.Lender != first.Lender || gap < 0 || gap > maxGap || c.End()-first.Offset > maxSpan || plain > 4*maxSpan {
			return n
		}
		prev = c
	}
	return len(chunks)
}

// rangeOf returns the range of stored bytes that a span covers.
func rangeOf(table []format.Chunk, span []int) (start, size int64) {
	start = table[span[0]].Offset
	return start, table[span[len(span)-1]].End() - start
}

// rotate starts each rank at another place in a list that they all go through,
// so that they do not all ask for the same thing at once.
func rotate[T int | []int](list []T, rank, world int) []T {
	if world <= 1 || len(list) == 0 {
		return list
	}
	// Steps of 2^16 over the golden ratio spread neighbouring ranks, which share a node,
	// over the whole list.
	const golden = 40503
	start := rank * golden % (1 << 16) * len(list) >> 16
	return slices.Concat(list[start:], list[:start])
}
