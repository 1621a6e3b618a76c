package spool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/pack"
)

// Write stores a shard from memory, and returns once it would survive a power
// cut. After an error, or a panic in a stream, nothing of it is left.
//
// Retired, unless it is zero, is one of [Owner.Files] that is no longer needed.
// Overwriting its blocks is much faster than allocating new ones. Whoever is
// still reading it sees bad checksums, and goes to the store.
func (o *Owner) Write(ctx context.Context, feed *pack.Feed, buffers *pool.Pool, retired File) (err error) {
	file := o.File(feed.ID)
	temp, written := file, false
	temp.kind = writing
	defer func() {
		if !written {
			err = errors.Join(err, o.remove(temp), o.remove(file))
		}
	}()
	err = o.writeTemp(ctx, temp, retired, feed, buffers)
	if err == nil {
		err = o.fs.Rename(o.path(temp), o.path(file))
	}
	if err == nil {
		err = o.fs.SyncDir(o.dirPath(o.own))
	}
	if err != nil {
		return fmt.Errorf("write to the spool: %w", err)
	}
	written = true
	o.add(file)
	return nil
}

func (o *Owner) writeTemp(ctx context.Context, temp, retired File, feed *pack.Feed, buffers *pool.Pool) (err error) {
	if err := o.makeDir(); err != nil {
		return err
	}
	if retired != (File{}) {
		if err := o.fs.Rename(o.path(retired), o.path(temp)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		o.forget(retired)
	}
	f, err := o.fs.Open(o.path(temp), vfs.Write|vfs.Create|vfs.Uncached)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	return fill(ctx, f, feed, buffers)
}

func fill(ctx context.Context, f vfs.File, feed *pack.Feed, buffers *pool.Pool) error {
	if size, err := f.Size(); err != nil || size < feed.Info.Size {
		if err := errors.Join(err, f.Reserve(feed.Info.Size)); err != nil {
			return err
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	defer func() { _ = g.Wait() }() // if a stream panics, the writes still hold the caller's buffers
	var end int64
	for batch, err := range feed.Batches(ctx, buffers, !vfs.IsDirect(f)) {
		if err != nil {
			if failed := g.Wait(); failed != nil {
				return failed
			}
			return err
		}
		start := end
		end += int64(pool.AlignUp(batch.Size))
		g.Go(func() error { return writeBatch(ctx, f, batch, start) })
	}
	if err := g.Wait(); err != nil {
		return err
	}

	tail, err := feed.Seal(end)
	if err != nil {
		return err
	}
	if _, err := f.WriteAt(tail, end); err != nil {
		return err
	}
	if err := f.Truncate(end + int64(len(tail))); err != nil {
		return err
	}
	return f.Sync()
}

func writeBatch(ctx context.Context, f vfs.File, batch *pack.Batch, start int64) error {
	defer batch.Release()
	// A device takes the pool's huge pages so much faster than the caller's small
	// ones that it pays for the copy. The page cache makes a copy of its own.
	direct := vfs.IsDirect(f)
	var data []byte
	if !direct {
		data = batch.View()
	}
	if data == nil {
		var err error
		if data, err = batch.Load(ctx); err != nil {
			return err
		}
		if direct {
			data = data[:pool.AlignUp(batch.Size)]
			clear(data[batch.Size:])
		}
	}
	at := start
	for _, c := range batch.Chunks {
		c.Offset, c.Stored = at, c.Plain
		at = c.End()
	}
	_, err := f.WriteAt(data, start)
	return err
}
