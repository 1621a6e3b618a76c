package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// CopyOptions are the settings of [Run.CopyFrom].
type CopyOptions struct {
	// Checkpoint chooses the checkpoint to copy. The default is the latest.
	Checkpoint Selector
	// All copies every checkpoint whose status is [StatusOK] instead.
	All bool
	// Force is as in [ImportOptions]. It also lets a copy become the latest checkpoint in
	// place of a sound one that this run saved, which is otherwise [ErrProtected].
	Force bool
}

// CopyFrom copies checkpoints of another run into this one, and returns the copies that it
// made. It passes over a checkpoint that was copied before.
//
// A copy has an id of its own, and the original's step, metrics, pins and tags. It restores
// without the other run. It is listed only once it is whole, and before any checkpoints that
// are known to have come after its original. If a call is interrupted, the same call again
// carries on where it stopped.
//
// With All, the copies that were made before get the pins, tags and metrics that their originals
// have now, and lose none. Those whose originals have been rolled back are rejected. An original
// that turns out to be damaged is an error, but does not keep the others from being copied.
//
// The logger is warned if this run has only checkpoints of unrelated runs, since one policy then
// prunes them all.
//
// Between Blob accounts the service moves the bytes, without verifying them, if it can be
// authorised to read the other run. Otherwise they pass through this process and are
// verified. This run's [Transfer] settings apply, including its bandwidth cap.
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
	c := copier{to: r, src: src, from: catalog.Source{Catalog: from, Store: src.store.String()}, uploader: r.uploader(0, 1), force: opts.Force}
	if err := c.checkSameHistory(ctx, to, rows); err != nil {
		return nil, err
	}
	have := undamagedOrigins(to)
	rows = slices.DeleteFunc(rows, func(row catalog.Row) bool { return have[from.Origin(&row)] })
	if len(rows) > 0 && !opts.Force {
		newest := &rows[len(rows)-1]
		if own := to.Displaced(from, newest); own != nil {
			return nil, fmt.Errorf("%w: a job would then restore the copy of step %d, and not %s (step %d), which this run saved; force it (--force) if you mean that",
				ErrProtected, newest.Step, own.ID, own.Step)
		}
	}
	if len(rows) > 0 && to.Unrelated(from) {
		r.log.Warn("the destination has checkpoints of an unrelated run; a store is one run, so a prune may remove all of either: give each run a store of its own")
	}

	progress := &fetch.Progress{Report: r.opts.OnProgress}
	c.uploader.Sent = progress.Add
	for i := range rows {
		progress.Total += rows[i].Bytes
	}
	var copies []Checkpoint
	var damage error
	for i := range rows {
		made, err := c.copy(ctx, &rows[i])
		switch {
		case err == nil:
			copies = append(copies, made)
		case opts.All && errors.Is(err, ErrGone): // The other run has pruned it meanwhile.
		case opts.All && fetch.DamageIn(ctx, err) != nil:
			damage = errors.Join(damage, fmt.Errorf("copy from %s: %w; it is left out: verify that run (`cairn verify`), and later copies will pass over it", src.store, err))
		default:
			return copies, errors.Join(fmt.Errorf("copy from %s: %w", src.store, err), damage)
		}
	}
	if opts.All {
		if err := c.mirror(ctx); err != nil {
			return copies, errors.Join(err, damage)
		}
	}
	c.warnOfRollback(ctx)
	return copies, damage
}

// undamagedOrigins returns the origins of the checkpoints that need not be copied again.
func undamagedOrigins(cat *catalog.Catalog) map[string]bool {
	origins := map[string]bool{}
	for i := range cat.Rows {
		if row := &cat.Rows[i]; row.Damage == "" {
			origins[cat.Origin(row)] = true
		}
	}
	return origins
}

// copier is the state of one call to CopyFrom.
type copier struct {
	to, src  *Run
	from     catalog.Source // the catalog of src
	uploader *upload.Uploader
	force    bool
	// streaming says that the service has shown that it cannot move the bytes itself, so
	// they pass through this process.
	streaming bool
}

// copy copies one checkpoint, and pins the original meanwhile if it can.
func (c *copier) copy(ctx context.Context, row *catalog.Row) (Checkpoint, error) {
	s, err := c.src.open(ctx, c.from.Catalog, row)
	if err != nil {
		return Checkpoint{}, err
	}
	defer func() { _ = s.Close() }() // at worst its pin expires
	if err := s.reader.acquire(ctx); err != nil {
		return Checkpoint{}, err
	}
	origin := c.from.Origin(row)
	return c.to.commitAsTool(ctx, toolSave{
		launchID: "copy of " + origin,
		force:    c.force,
		upload: func(cat *catalog.Catalog, save format.Location) error {
			for rank := range s.fetcher.Manifest.Shards {
				if err := c.copyShard(ctx, s.fetcher, rank, cat, save, origin); err != nil {
					return s.explain(ctx, err)
				}
			}
			return nil
		},
		also: func(cat *catalog.Catalog, id format.ID) {
			cat.Inherit(id, c.from, row, time.Now())
		},
	})
}

// copyShard copies one rank's shard into the given save. The copy gets a chunk table of its
// own, so that it needs none of the shards from which the original borrowed.
func (c *copier) copyShard(ctx context.Context, f *fetch.Fetcher, rank int, cat *catalog.Catalog, save format.Location, origin string) error {
	index, err := f.StoredIndex(ctx, rank)
	if err != nil {
		return err
	}
	newFeed := func() *pack.Feed {
		feed := f.Feed(index)
		feed.Location = save
		feed.Info.Labels.Origin = origin
		feed.Info.Labels.Pin = "" // the copy inherits the pins that the original has now
		// The original's commit has already shown that these shards are of one call.
		feed.Info.Stamp = format.Stamp{Token: cat.Launch.Token, First: 1, Last: 1}
		return feed
	}
	if !c.streaming {
		err := c.uploader.Compose(ctx, newFeed(), cat, f.Store, index)
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			c.streaming = true
		case errors.Is(err, tier.ErrNotFound):
			// Reading the shard here will show whether the original is pruned or damaged.
		default:
			return err
		}
	}
	return upload.Again(func() bool { return true }, func() error { return c.uploader.Upload(ctx, newFeed(), cat) })
}
