package upload

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// Compose is like Upload for a feed of the shard x, which is in the store from. The storage
// service copies the chunks by itself, so they neither pass through this process nor are
// verified. Compose gives [errors.ErrUnsupported] if the service cannot do that.
func (u *Uploader) Compose(ctx context.Context, feed *pack.Feed, cat *catalog.Catalog, from tier.Store, x *format.Index) error {
	composer, ok := u.cfg.Store.(tier.Composer)
	if !ok {
		return errors.ErrUnsupported
	}
	if _, err := u.borrow(ctx, feed, cat); err != nil {
		return err
	}
	spans, end := layOut(feed, x)
	const maxSpans = 20_000 // each takes at least one of the blocks that an object may have
	if len(spans) > maxSpans {
		return errors.ErrUnsupported
	}
	tail, err := feed.Seal(end)
	if err != nil {
		return err
	}
	err = composer.Compose(ctx, feed.Location.Shard(feed.Rank), from, spans, tail, func(n int64) error { return u.cfg.Meter.Admit(ctx, n) })
	if errors.Is(err, tier.ErrExists) {
		err = u.compare(ctx, feed)
	}
	if err == nil {
		u.sent(int(feed.Info.Size))
	}
	return err
}

// layOut puts the chunks that the feed does not borrow end to end, encoded as they are in the
// shard x. It returns the ranges of x and its lenders to copy, and their total size.
func layOut(feed *pack.Feed, x *format.Index) (spans []tier.Span, end int64) {
	for i := range feed.Chunks {
		c, original := &feed.Chunks[i], &x.Chunks[i]
		if c.Lender != 0 {
			continue
		}
		c.Offset, c.Stored, c.Codec = end, original.Stored, original.Codec
		end = c.End()
		save, rank := x.StoredIn(original)
		span := tier.Span{Name: save.Shard(rank), Off: original.Offset, Len: int64(original.Stored)}
		if last := len(spans) - 1; last >= 0 && spans[last].Name == span.Name && spans[last].Off+spans[last].Len == span.Off {
			spans[last].Len += span.Len
		} else if span.Len > 0 {
			spans = append(spans, span)
		}
	}
	return spans, end
}
