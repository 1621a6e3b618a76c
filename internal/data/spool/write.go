package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/pack"
)

// Write stores a shard from memory, and returns once it would survive a power cut. The file
// gets its final name only after it is synced, so a crash leaves all of the shard under that
// name or nothing. After an error, or a panic in a stream, nothing of it is left.
//
// If retired is not zero, it is one of [Owner.Files] that is no longer needed, and Write
// overwrites it, which is much faster than allocating new blocks. Whoever is still reading
// that file sees bad checksums, and goes to the store.
func (o *Owner) Write(ctx context.Context, feed *pack.Feed, buffers *pool.Pool, retired File) error {
	return o.write(ctx, o.File(feed.ID), writing, feed, buffers, retired)
}

func (o *Owner) write(ctx context.Context, file File, meanwhile kind, feed *pack.Feed, buffers *pool.Pool, retired File) (err error) {
	temp := file
	temp.kind = meanwhile
	written := false // err alone would not show a panic
	defer func() {
		if !written {
			err = errors.Join(err, o.remove(temp), o.remove(file))
		}
	}()
	err = o.writeTemp(ctx, temp, retired, feed, buffers)
	if err == nil {
		err = o.publish(temp, file)
	}
	if err != nil {
		return fmt.Errorf("write to the spool: %w", err)
	}
	written = true
	o.add(file)
	return nil
}

// publish durably gives a synced file its final name.
func (o *Owner) publish(temp, file File) error {
	if err := o.fs.Rename(o.path(temp), o.path(file)); err != nil {
		return err
	}
	return o.fs.SyncDir(o.dirPath(o.own))
}

func (o *Owner) writeTemp(ctx context.Context, temp, retired File, feed *pack.Feed, buffers *pool.Pool) (err error) {
	if err := o.makeDir(); err != nil {
		return err
	}
	if temp.kind == writing { // A retired file replaces the blank, so that no blank is ever left over.
		if err := o.takeBlank(ctx, temp); err != nil {
			return err
		}
	}
	if retired != (File{}) {
		if err := unlessMissing(o.fs.Rename(o.path(retired), o.path(temp))); err != nil {
			return err
		}
		o.forget(retired)
	}
	f, err := o.fs.Open(o.path(temp), vfs.Write|vfs.Create|vfs.Uncached)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	return writeShard(ctx, f, feed, buffers)
}

// writeShard writes all of a feed to f, and syncs it. Each batch starts at an aligned offset,
// and several are written at once.
func writeShard(ctx context.Context, f vfs.File, feed *pack.Feed, buffers *pool.Pool) error {
	if err := reserve(f, feed.Info.Size); err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	if !vfs.IsDirect(f) { // The kernel lets in one such write at a time, and the others spin.
		g.SetLimit(min(max(runtime.GOMAXPROCS(0), 2), 4))
	}
	// Even if a stream panics, the writes must end first: they use the caller's buffers.
	defer func() { _ = g.Wait() }()
	var end int64
	for batch, err := range feed.Batches(ctx, buffers, feed.FromMemory() && !vfs.IsDirect(f)) {
		if err != nil {
			return cmp.Or(g.Wait(), err) // a write that failed is the cause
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

// reserve allocates a file's blocks unless it is large enough, so that a full disk shows early.
func reserve(f vfs.File, size int64) error {
	have, err := f.Size()
	if err == nil && have >= size {
		return nil
	}
	return errors.Join(err, f.Reserve(size))
}

// writeBatch writes a batch's plain bytes at start, notes where each chunk went, and releases
// the batch.
func writeBatch(ctx context.Context, f vfs.File, batch *pack.Batch, start int64) error {
	defer batch.Release()
	data, err := bytesToWrite(ctx, batch, vfs.IsDirect(f))
	if err != nil {
		return err
	}
	at := start
	for _, c := range batch.Chunks {
		c.Offset, c.Stored = at, c.Plain
		at = c.End()
	}
	_, err = f.WriteAt(data, start)
	return err
}

// bytesToWrite returns a batch's bytes in the memory from which they are written fastest.
//
// The page cache makes a copy of its own, so it is given the caller's memory where possible.
// A direct write is given a padded buffer of the pool: the disk takes those huge pages so much
// faster than the caller's small ones that it pays for the copy.
func bytesToWrite(ctx context.Context, batch *pack.Batch, direct bool) ([]byte, error) {
	if !direct {
		if view := batch.View(); view != nil {
			return view, nil
		}
		return batch.Load(ctx)
	}
	data, err := batch.Load(ctx)
	if err != nil {
		return nil, err
	}
	data = data[:pool.AlignUp(batch.Size)]
	clear(data[batch.Size:])
	return data, nil
}
