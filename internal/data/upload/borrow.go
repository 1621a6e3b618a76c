package upload

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// lender is an older shard that holds chunks of the base.
type lender struct {
	format.Lender
	used    int64 // bytes that the new shard would borrow
	number  int32 // among the new shard's sources, once it is one
	present bool  // it has been seen in the store during this upload
}

type loan struct {
	from    *lender
	chunk   *format.Chunk
	counted bool
}

// borrow points the feed's chunks at equal ones in the latest checkpoint. Each
// then names the shard that holds the bytes, so a restore follows no chain.
func (u *Uploader) borrow(ctx context.Context, feed *pack.Feed, cat *catalog.Catalog) error {
	if cat == nil || u.cfg.NoBorrowing || cat.Latest() == nil || len(feed.Chunks) == 0 {
		return nil
	}
	base := cat.Latest()
	if base.Class != "" && base.Class != tier.Hot {
		return nil // what a live checkpoint needs should be cheap to read
	}
	o, err := u.offers(ctx, feed, cat, base)
	if err != nil || len(o.loans) == 0 {
		return unlessLost(err)
	}
	if err := feed.Sum(ctx, u.buffers); err != nil {
		return err
	}
	find := func(c *format.Chunk) *loan {
		if l := o.loans[c.Sum]; l != nil && l.chunk.Plain == c.Plain {
			return l
		}
		return nil
	}
	for i := range feed.Chunks {
		if l := find(&feed.Chunks[i]); l != nil && !l.counted {
			l.from.used += int64(l.chunk.Stored)
			l.counted = true
		}
	}
	if err := u.confirmLenders(ctx, cat, o); err != nil {
		return err
	}
	for i := range feed.Chunks {
		c := &feed.Chunks[i]
		l := find(c)
		if l == nil || !l.from.present {
			continue
		}
		if l.from.number == 0 {
			feed.Info.Base, feed.Info.Lenders = base.ID, append(feed.Info.Lenders, l.from.Lender)
			l.from.number = int32(len(feed.Info.Lenders))
		}
		c.Lender, c.Offset, c.Stored, c.Codec = l.from.number, l.chunk.Offset, l.chunk.Stored, l.chunk.Codec
	}
	return nil
}

// confirmLenders looks in the store for each lender that is worth borrowing from.
// The base's index says only where its chunks once were: if a lender has been
// deleted since, its bytes must be uploaded again.
func (u *Uploader) confirmLenders(ctx context.Context, cat *catalog.Catalog, o *offer) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel)
	for _, l := range o.lenders {
		// Borrowing keeps the whole of an old shard alive.
		if l.used == 0 || 2*l.used < l.Share {
			continue
		}
		g.Go(func() error {
			err := object.ConfirmShard(ctx, u.cfg.Store, cat.Locate(l.Save), l.Rank, l.Size)
			l.present = err == nil
			return unlessLost(err)
		})
	}
	return g.Wait()
}

// unlessLost drops the errors that uploading the bytes again gets round.
func unlessLost(err error) error {
	if errors.Is(err, fault.ErrCorrupt) || errors.Is(err, tier.ErrArchived) {
		return nil
	}
	return err
}

// uploaded is the index and the size of a stored shard.
type uploaded struct {
	format.Shard
	size int64
}

// offers returns the chunks of the base that this rank might borrow.
func (u *Uploader) offers(ctx context.Context, feed *pack.Feed, cat *catalog.Catalog, base *catalog.Row) (*offer, error) {
	o := &offer{loans: make(map[format.Sum]*loan, len(feed.Chunks)), lenders: map[shardKey]*lender{}, tainted: cat.Tainted}
	save := cat.Locate(base.ID)
	if last := u.last; last != nil && last.Location == save && last.Rank == feed.Rank && last.World == feed.World {
		o.add(last, func(int) bool { return true })
		return o, nil
	}

	m, err := object.ReadManifest(ctx, u.cfg.Store, save)
	if err != nil {
		return nil, err
	}
	ranks, mine := []int{feed.Rank}, func(*format.Index, int) bool { return true }
	if o.resharded = len(m.Shards) != feed.World; o.resharded {
		if ranks, mine, err = inherited(feed, m); err != nil {
			return nil, err
		}
	}
	for _, rank := range ranks {
		x, err := object.ReadIndex(ctx, u.cfg.Store, m, rank)
		if err != nil {
			return nil, err
		}
		o.add(&uploaded{x.Shard, m.Shards[rank].Size}, func(chunk int) bool { return mine(x, chunk) })
	}
	return o, nil
}

type shardKey struct {
	save format.ID
	rank int
}

// offer gathers loans from the shards of the base.
type offer struct {
	loans     map[format.Sum]*loan
	lenders   map[shardKey]*lender
	tainted   []format.ID
	resharded bool
}

func (o *offer) add(s *uploaded, mine func(chunk int) bool) {
	sources := append([]format.Lender{{Save: s.ID, Rank: s.Rank, Size: s.size}}, s.Info.Lenders...)
	offered := make([]loan, len(s.Chunks))
	for i := range s.Chunks {
		c := &s.Chunks[i]
		source := sources[c.Lender]
		if c.Codec == codec.Zero || slices.Contains(o.tainted, source.Save) || !mine(i) {
			continue
		}
		l := o.lenders[shardKey{source.Save, source.Rank}]
		if l == nil {
			if l = (&lender{Lender: source}); o.resharded {
				l.Share = 0
			}
			o.lenders[shardKey{source.Save, source.Rank}] = l
		}
		if o.loans[c.Sum] == nil {
			if o.resharded || c.Lender == 0 {
				l.Share += int64(c.Stored)
			}
			offered[i] = loan{from: l, chunk: c}
			o.loans[c.Sum] = &offered[i]
		}
	}
}

// inherited returns, after the world size has changed, the old ranks that wrote
// elements which this one writes now, and a test for the chunks that hold them.
func inherited(feed *pack.Feed, m *format.Manifest) ([]int, func(*format.Index, int) bool, error) {
	parts, err := format.DecodeLayout(nil, feed.Layout)
	if err != nil {
		return nil, nil, err
	}
	var ranks []int
	now := map[string][]region.Region{}
	for i := range parts {
		p := &parts[i]
		entry, ok := place.Find(m.Entries, p.Name, p.Owner(feed.Rank))
		if !ok || len(p.Shape) == 0 || !slices.Equal(m.Entries[entry].Shape, p.Shape) {
			continue
		}
		now[p.Name] = append(now[p.Name], p.Region)
		for rank, r := range m.Placements[entry].Pieces() {
			// Chunks can be equal only if they are cut from rows of one length.
			if slices.Equal(r.Shape[1:], p.Region.Shape[1:]) && region.Overlaps(r, p.Region) {
				ranks = append(ranks, rank)
			}
		}
	}
	slices.Sort(ranks)
	const mostIndexes = 64
	ranks = slices.Compact(ranks)
	return ranks[:min(len(ranks), mostIndexes)], func(x *format.Index, chunk int) bool {
		p := &x.Parts[x.Chunks[chunk].Part]
		return slices.ContainsFunc(now[p.Name], func(r region.Region) bool {
			return len(r.Shape) == len(p.Shape) && region.Overlaps(x.RegionOf(chunk), r)
		})
	}, nil
}
