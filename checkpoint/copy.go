package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// CopyOptions are the settings of [Run.CopyFrom].
type CopyOptions struct {
	// Checkpoint chooses the one to copy, by default the latest.
	Checkpoint Selector
	// All copies every checkpoint whose status is [StatusOK] instead.
	All bool
	// Force is as in [ImportOptions]. It also lets a copy become the latest in
	// place of a sound one that this run saved, which is otherwise [ErrProtected].
	Force bool
}

// CopyFrom copies checkpoints of another run into this one, and returns the
// copies that it made: none for a checkpoint that was copied before. A copy has
// an id of its own, the original's step, metrics, pins and tags, and restores
// without the source. It is listed only once it is whole, before any that are
// known to have come after its original, and a call that was interrupted resumes.
//
// Between Blob accounts the service moves the bytes, unverified, if it can be
// authorised to read the source. Otherwise they pass through here and are
// verified. This run's [Transfer] settings apply, its bandwidth cap included.
func (r *Run) CopyFrom(ctx context.Context, src *Run, opts CopyOptions) ([]Checkpoint, error) {
	from, row, err := src.find(ctx, opts.Checkpoint)
	if err != nil {
		return nil, err
	}
	rows := []catalog.Row{*row}
	if opts.All {
		rows = slices.DeleteFunc(slices.Clone(from.Rows), func(row catalog.Row) bool { return !row.Restorable() })
	} else if err := row.CheckRestorable(); err != nil {
		return nil, err
	}
	to, err := catalog.Load(ctx, r.store)
	if err != nil {
		return nil, err
	}
	have := map[string]bool{}
	for i := range to.Rows {
		have[to.Origin(&to.Rows[i])] = have[to.Origin(&to.Rows[i])] || to.Rows[i].Damage == ""
	}
	rows = slices.DeleteFunc(rows, func(row catalog.Row) bool { return have[from.Origin(&row)] })
	if len(rows) > 0 && !opts.Force {
		newest := &rows[len(rows)-1]
		if own := to.Displaced(from.Origin(newest), from.LaterThan(newest)); own != nil {
			return nil, fmt.Errorf("%w: a job would then restore the copy of step %d, and not %s (step %d), which this run saved; force it (--force) if you mean that",
				ErrProtected, newest.Step, own.ID, own.Step)
		}
	}

	c := copier{to: r, src: src, from: from, uploader: r.uploader(0, 1), force: opts.Force}
	progress := &fetch.Progress{Report: r.opts.OnProgress}
	c.uploader.Sent = progress.Add
	for i := range rows {
		progress.Total += rows[i].Bytes
	}
	var copies []Checkpoint
	for i := range rows {
		made, err := c.copy(ctx, &rows[i])
		if opts.All && errors.Is(err, ErrGone) {
			continue
		}
		if err != nil {
			return copies, fmt.Errorf("copy from %s: %w", src.store, err)
		}
		copies = append(copies, made)
	}
	return copies, nil
}

type copier struct {
	to, src   *Run
	from      *catalog.Catalog
	uploader  *upload.Uploader
	force     bool
	streaming bool // the service has shown that it cannot do the copying
}

func (c *copier) copy(ctx context.Context, row *catalog.Row) (Checkpoint, error) {
	s, err := c.src.open(ctx, c.from, row)
	if err != nil {
		return Checkpoint{}, err
	}
	defer func() { _ = s.Close() }() // at worst its pin expires
	if err := s.reader.hold(ctx); err != nil {
		return Checkpoint{}, err
	}
	origin := c.from.Origin(row)
	return c.to.add(ctx, "copy of "+origin, c.force, func(cat *catalog.Catalog, made *catalog.Row) { c.inherit(cat, made, row) },
		func(cat *catalog.Catalog, save format.Location) error {
			for rank := range s.fetcher.Manifest.Shards {
				if err := c.copyShard(ctx, s.fetcher, rank, cat, save, origin); err != nil {
					return s.explain(ctx, err)
				}
			}
			return nil
		})
}

// copyShard gives a shard a new identity and a chunk table of its own, so that
// it needs nothing that the original borrowed.
func (c *copier) copyShard(ctx context.Context, f *fetch.Fetcher, rank int, cat *catalog.Catalog, save format.Location, origin string) error {
	x, err := f.StoredIndex(ctx, rank)
	if err != nil {
		return err
	}
	for missing := false; ; {
		feed := f.Feed(x)
		feed.Location, feed.Info.Labels.Origin, feed.Info.Labels.Pin = save, origin, ""
		// The original's commit has matched these shards already.
		feed.Info.Call = format.Call{Launch: cat.Launch.Token, First: 1, Last: 1}
		if c.streaming || missing {
			return c.uploader.Upload(ctx, feed, cat)
		}
		err := c.uploader.Compose(ctx, feed, cat, f.Store, x)
		missing = errors.Is(err, tier.ErrNotFound) // reading it here tells pruned from damaged
		if c.streaming = errors.Is(err, errors.ErrUnsupported); !c.streaming && !missing {
			return err
		}
	}
}

// inherit gives a copy its original's marks and place in the order.
func (c *copier) inherit(cat *catalog.Catalog, made, original *catalog.Row) {
	now := time.Now()
	made.Metrics = original.Metrics
	made.Pins = slices.DeleteFunc(original.Pins.Live(now), func(m catalog.Mark) bool { return catalog.IsReaderPin(m.Name) })
	for _, tag := range original.Tags.Live(now) {
		// The marks were valid in the source.
		holder := cat.Newest(func(r *catalog.Row) bool { return r.Tags.Has(tag.Name) })
		if holder == nil || holder.Origin != "" && c.from.Related(holder.Origin) {
			_ = cat.Tag(made, tag)
		} else { // the tag protects another run's checkpoint, and stays there
			_ = made.Pins.Set(tag, now)
		}
	}
	cat.MoveBefore(made.ID, c.from.LaterThan(original))
}
