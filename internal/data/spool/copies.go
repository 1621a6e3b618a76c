package spool

import (
	"context"
	"errors"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/tier"
)

// Copies returns this rank's copies of other nodes' shards, oldest first.
func (o *Owner) Copies() []File { return o.filesOf(copied) }

// FileOf names what this rank would have of a shard of its own launch: the shard, or a copy.
func (o *Owner) FileOf(id format.ID, rank int) File {
	if rank == o.rank {
		return o.File(id)
	}
	return File{id, rank, copied, o.own}
}

// RecountCopies forgets the copies that are no longer on the disk, as when another rank of
// the node has needed their room. If the disk cannot be read, it forgets none. It reports
// whether it forgot any.
func (o *Owner) RecountCopies() (lost bool) {
	had := o.Copies()
	if len(had) == 0 {
		return false
	}
	d, err := o.readDir(o.own)
	for _, f := range had {
		if err == nil && !slices.Contains(d.files, f) {
			o.forget(f)
			lost = true
		}
	}
	return lost
}

// WriteCopy is [Owner.Write] for a shard that a rank on another node has saved. Retired is
// zero or one of [Owner.Copies]. Only one call may run at a time.
//
// Copies give way to the node's own saves. A sweep of the caches deletes them, and makes a
// WriteCopy that is running give [tier.ErrNoSpace].
func (o *Owner) WriteCopy(ctx context.Context, feed *pack.Feed, buffers *pool.Pool, retired File) error {
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	o.stopCopying.Store(new(func() {
		cancel(tier.ErrNoSpace)
		<-ended
	}))
	defer func() {
		o.stopCopying.Store(nil)
		cancel(nil)
		close(ended)
	}()
	err := o.write(ctx, o.FileOf(feed.ID, feed.Rank), copying, feed, buffers, retired)
	if errors.Is(err, tier.ErrNoSpace) && ctx.Err() == nil { // The next try may then fit.
		o.Reclaim(feed.Info.Size)
	}
	return err
}

// RemoveCopy deletes one of [Owner.Copies].
func (o *Owner) RemoveCopy(f File) error { return o.remove(f) }

// interruptCopy ends the WriteCopy that is running, and reports whether there was one.
func (o *Owner) interruptCopy() bool {
	stop := o.stopCopying.Load()
	if stop != nil {
		(*stop)()
	}
	return stop != nil
}
