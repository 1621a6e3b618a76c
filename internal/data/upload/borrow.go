package upload

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// borrow points the feed's chunks at equal ones in the catalog's latest checkpoint, which is
// then the feed's base. Each borrowed chunk names the shard that stores its bytes, even if
// the base borrowed it too, so a restore follows no chain.
//
// It returns copies of the borrowed chunks that the base does not show to be free of NaN.
func (u *Uploader) borrow(ctx context.Context, feed *pack.Feed, cat *catalog.Catalog) (unscanned []format.Chunk, err error) {
	if cat == nil || u.cfg.NoBorrowing || cat.Latest() == nil || len(feed.Chunks) == 0 {
		return nil, nil
	}
	base := cat.Latest()
	if base.Class != "" && base.Class != tier.Hot {
		return nil, nil // what the newest checkpoint needs should be cheap to read
	}
	b, err := u.readBase(ctx, feed, cat, base)
	if err != nil || len(b.chunks) == 0 {
		return nil, unlessUnreadable(err)
	}
	if err := feed.Sum(ctx, u.buffers); err != nil {
		return nil, err
	}

	// A chunk that the feed has several times counts once.
	for i := range feed.Chunks {
		if match := b.find(&feed.Chunks[i]); match != nil && !match.counted {
			match.lender.wanted += int64(match.chunk.Stored)
			match.counted = true
		}
	}
	if err := u.confirmLenders(ctx, cat, b); err != nil {
		return nil, err
	}

	for i := range feed.Chunks {
		c := &feed.Chunks[i]
		match := b.find(c)
		if match == nil || !match.lender.confirmed {
			continue
		}
		l := match.lender
		if l.number == 0 {
			feed.Info.Base = base.ID
			feed.Info.Lenders = append(feed.Info.Lenders, l.Lender)
			l.number = int32(len(feed.Info.Lenders))
		}
		c.Lender = l.number
		c.Offset, c.Stored, c.Codec = match.chunk.Offset, match.chunk.Stored, match.chunk.Codec
		if match.cleanAs != feed.DTypes[c.Part] {
			unscanned = append(unscanned, *c)
		}
	}
	return unscanned, nil
}

// confirmLenders looks in the store for each lender that is worth borrowing from.
// The base's index says only where its chunks once were: if a lender has been
// deleted since, its bytes must be uploaded again.
func (u *Uploader) confirmLenders(ctx context.Context, cat *catalog.Catalog, b *baseChunks) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel)
	for _, l := range b.lenders {
		// Borrowing keeps all of a lender in the store, which is worth it only if the feed
		// wants at least half of this rank's share.
		if l.wanted == 0 || 2*l.wanted < l.Share {
			continue
		}
		g.Go(func() error {
			err := object.ConfirmShard(ctx, u.cfg.Store, cat.Locate(l.Save), l.Rank, l.Size)
			l.confirmed = err == nil
			return unlessUnreadable(err)
		})
	}
	return g.Wait()
}

// unlessUnreadable drops an error which says that an older object is damaged or archived.
// That need not fail an upload, which can store the bytes again.
func unlessUnreadable(err error) error {
	if errors.Is(err, fault.ErrCorrupt) || errors.Is(err, tier.ErrArchived) {
		return nil
	}
	return err
}
