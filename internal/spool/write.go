package spool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/pack"
	"github.com/cairnckpt/cairn/internal/pool"
	"github.com/cairnckpt/cairn/internal/vfs"
)

// Write stores a shard from memory, and returns once it would survive a power
// cut. After an error nothing of it is left.
//
// Retired, unless it is zero, is a shard of this rank's that is no longer
// needed. Overwriting its blocks is much faster than allocating new ones.
// Whoever is still reading it sees bad checksums, and goes to the store.
func (s *Spool) Write(ctx context.Context, feed *pack.Feed, buffers *pool.Pool, retired format.ID) error {
	temp, whole := File{feed.ID, feed.Rank, Writing}, File{feed.ID, feed.Rank, Whole}
	f, err := s.create(temp, retired)
	if err == nil {
		err = errors.Join(fill(ctx, f, feed, buffers), f.Close())
	}
	if err == nil {
		err = s.fs.Rename(s.path(temp), s.path(whole))
	}
	if err == nil {
		err = s.fs.SyncDir(s.dir)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write to the spool: %w", err), s.Remove(temp), s.Remove(whole))
	}
	return nil
}

func (s *Spool) create(temp File, retired format.ID) (vfs.File, error) {
	const mode = vfs.Write | vfs.Create | vfs.Uncached
	if retired != (format.ID{}) {
		err := s.fs.Rename(s.path(File{retired, temp.Rank, Whole}), s.path(temp))
		if err == nil {
			return s.fs.Open(s.path(temp), mode)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if err := vfs.MkdirAll(s.fs, s.dir); err != nil {
		return nil, err
	}
	return s.fs.Open(s.path(temp), mode)
}

func fill(ctx context.Context, f vfs.File, feed *pack.Feed, buffers *pool.Pool) error {
	if size, err := f.Size(); err != nil || size < feed.Info.Size {
		if err := errors.Join(err, f.Reserve(feed.Info.Size)); err != nil {
			return err
		}
	}
	g, ctx := errgroup.WithContext(ctx)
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
