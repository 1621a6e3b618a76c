package spool

import (
	"cmp"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/format/region"
)

// Excerpt returns the shard with nearly all of its bytes left out. It has the whole index, and
// the chunks of the smallest values that every rank may need, up to a budget of bytes.
//
// An excerpt is stored as a shard is, and has the same [format.Footer.Content]. A chunk that
// is left out has its checksum, and the codec that stores nothing.
func (sh *Shard) Excerpt(budget int) ([]byte, error) {
	x, err := sh.Index()
	if err != nil {
		return nil, err
	}
	chunks, size := smallestShared(x, budget)
	data := make([]byte, size)
	if err := readChunks(x.Chunks, chunks, data, sh.readAt); err != nil {
		return nil, err
	}
	var end int64
	for i := range x.Chunks {
		c := &x.Chunks[i]
		if len(chunks) > 0 && chunks[0] == i {
			chunks = chunks[1:]
		} else {
			c.Codec, c.Stored = codec.Zero, 0
		}
		c.Offset = end
		end = c.End()
	}
	tail, err := x.Tail(end)
	return append(data, tail...), err
}

// smallestShared returns the chunks, in order, of the smallest values that the shard holds
// whole and that are no one rank's, and their size.
func smallestShared(x *format.Index, budget int) (chunks []int, size int) {
	type value struct{ first, end, size int }
	var values []value
	for i := range x.Parts {
		first, end := x.ChunksOf(i)
		if p := &x.Parts[i]; end > first && !p.PerRank && p.Region.Count == region.Volume(p.Shape) {
			last := &x.Chunks[end-1]
			values = append(values, value{first, end, last.At + int(last.Plain)})
		}
	}
	slices.SortStableFunc(values, func(a, b value) int { return cmp.Compare(a.size, b.size) })
	for _, v := range values {
		if size+v.size > budget {
			break
		}
		size += v.size
		for chunk := v.first; chunk < v.end; chunk++ {
			chunks = append(chunks, chunk)
		}
	}
	slices.Sort(chunks)
	return chunks, size
}
