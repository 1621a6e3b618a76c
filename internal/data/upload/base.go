package upload

import (
	"context"
	"slices"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
)

// baseChunks is the chunks of the base checkpoint that one upload might borrow.
type baseChunks struct {
	chunks    map[format.Sum]*candidate
	lenders   map[shardKey]*lender
	barred    []format.ID // saves that may not lend, since they are retired or damage was found in them
	resharded bool        // the base was saved by another number of ranks
}

// candidate is a stored chunk that could be borrowed.
type candidate struct {
	chunk   *format.Chunk
	lender  *lender
	counted bool        // in lender.wanted
	cleanAs shard.DType // the type as which it is known to have no NaN, if there is one
}

// lender is a shard that stores chunks of the base: one of the base's own, or an older one
// from which the base borrowed.
type lender struct {
	format.Lender
	wanted    int64 // how many of its stored bytes the feed could borrow
	confirmed bool  // it is worth borrowing from, and was seen in the store during this upload
	number    int32 // its [format.Chunk.Lender] in the new shard, or 0 while it has none
}

type shardKey struct {
	save format.ID
	rank int
}

// storedShard is the index and the size of a shard in the store.
type storedShard struct {
	format.Shard
	size   int64
	dtypes []shard.DType // by part
}

// readBase gathers the chunks of a checkpoint that the feed's rank might borrow. It asks the
// store for nothing if the uploader wrote the rank's shard of that checkpoint last.
func (u *Uploader) readBase(ctx context.Context, feed *pack.Feed, cat *catalog.Catalog, base *catalog.Row) (*baseChunks, error) {
	b := &baseChunks{chunks: make(map[format.Sum]*candidate, len(feed.Chunks)), lenders: map[shardKey]*lender{}}
	b.barred = append(retired(base), cat.Tainted...)
	save := cat.Locate(base.ID)
	if last := u.last; last != nil && last.Location == save && last.Rank == feed.Rank && last.World == feed.World {
		b.add(last, func(int) bool { return true })
		return b, nil
	}

	m, err := object.ReadManifest(ctx, u.cfg.Store, save)
	if err != nil {
		return nil, err
	}
	b.resharded = len(m.Shards) != feed.World
	ranks := []int{feed.Rank}
	var written writtenRegions
	if b.resharded {
		written, ranks, err = formerWriters(feed, m)
		if err != nil {
			return nil, err
		}
	}
	for _, rank := range ranks {
		x, err := object.ReadIndex(ctx, u.cfg.Store, m, rank)
		if err != nil {
			return nil, err
		}
		b.add(&storedShard{x.Shard, m.Shards[rank].Size, x.DTypes()}, func(chunk int) bool { return !b.resharded || written.overlap(x, chunk) })
	}
	return b, nil
}

// add makes candidates of the chosen chunks of one of the base's shards.
//
// It also works out this rank's share of each lender. A shard's share is what it stores
// itself, and an older lender keeps the share that is on record. After resharding several
// ranks draw on each lender, so every share is counted afresh from the chosen chunks.
func (b *baseChunks) add(s *storedShard, chosen func(chunk int) bool) {
	// The holder of a chunk c is holders[c.Lender].
	holders := append([]format.Lender{{Save: s.ID, Rank: s.Rank, Size: s.size}}, s.Info.Lenders...)
	barred := make([]bool, len(holders))
	for i, holder := range holders {
		barred[i] = slices.Contains(b.barred, holder.Save)
	}
	candidates := make([]candidate, len(s.Chunks)) // one allocation for them all
	clean := cleanTypes(&s.Shard, s.dtypes)
	for i := range s.Chunks {
		c := &s.Chunks[i]
		holder := holders[c.Lender]
		if c.Codec == codec.Zero || barred[c.Lender] || !chosen(i) {
			continue
		}
		key := shardKey{holder.Save, holder.Rank}
		l := b.lenders[key]
		if l == nil {
			l = &lender{Lender: holder}
			if b.resharded {
				l.Share = 0
			}
			b.lenders[key] = l
		}
		if b.chunks[c.Sum] != nil {
			continue
		}
		if b.resharded || c.Lender == 0 {
			l.Share += int64(c.Stored)
		}
		candidates[i] = candidate{chunk: c, lender: l, cleanAs: clean[c.Part]}
		b.chunks[c.Sum] = &candidates[i]
	}
}

// find returns the candidate that has the same bytes as c, or nil.
func (b *baseChunks) find(c *format.Chunk) *candidate {
	if match := b.chunks[c.Sum]; match != nil && match.chunk.Plain == c.Plain {
		return match
	}
	return nil
}

// writtenRegions is what a rank writes of each tensor, by name.
type writtenRegions map[string][]region.Region

// overlap reports whether a chunk of the shard x holds any of those elements.
func (w writtenRegions) overlap(x *format.Index, chunk int) bool {
	p := &x.Parts[x.Chunks[chunk].Part]
	return slices.ContainsFunc(w[p.Name], func(r region.Region) bool {
		return len(r.Shape) == len(p.Shape) && region.Overlaps(x.RegionOf(chunk), r)
	})
}

// formerWriters compares a feed with a checkpoint of another world size. It returns what the
// feed writes of that checkpoint's tensors, and the ranks that wrote those elements there.
func formerWriters(feed *pack.Feed, m *format.Manifest) (writtenRegions, []int, error) {
	parts, err := format.DecodeLayout(nil, feed.Layout)
	if err != nil {
		return nil, nil, err
	}
	written := writtenRegions{}
	var ranks []int
	for i := range parts {
		p := &parts[i]
		entry, ok := place.Find(m.Entries, p.Name, p.Owner(feed.Rank))
		if !ok || len(p.Shape) == 0 || !slices.Equal(m.Entries[entry].Shape, p.Shape) {
			continue
		}
		written[p.Name] = append(written[p.Name], p.Region)
		for rank, r := range m.Placements[entry].Pieces() {
			// Chunks can be equal only if they are cut from rows of one length.
			if slices.Equal(r.Shape[1:], p.Region.Shape[1:]) && region.Overlaps(r, p.Region) {
				ranks = append(ranks, rank)
			}
		}
	}
	slices.Sort(ranks)
	ranks = slices.Compact(ranks)
	const maxRanks = 64 // each costs a read of its shard's index
	return written, ranks[:min(len(ranks), maxRanks)], nil
}
