package spool

// Overwriting a file is much faster than writing a new one, whose blocks or pages have yet to
// be allocated. Most saves overwrite an older save's file. For those that cannot, such as a
// launch's first, an owner can fill a blank file with zeros beforehand.

import (
	"context"
	"errors"
	"io/fs"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/format"
)

// blankFile names this rank's only blank. No save has the number 0.
func (o *Owner) blankFile() File {
	return File{format.ID{Generation: o.term.Generation}, o.rank, blank, o.own}
}

// withBlank has use work on the blank alone. Without that, zeros that were on their way to the
// blank could land in the shard that it has since become.
func (o *Owner) withBlank(ctx context.Context, use func(path string) error) error {
	select {
	case o.blankTurn <- struct{}{}:
		defer func() { <-o.blankTurn }()
		return use(o.path(o.blankFile()))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Prepare makes a blank of at least the given size for the next [Owner.Write] that has no file to
// overwrite. That write takes the blank as far as it has come, and Prepare then returns nil.
// If ctx ends, what has been done stays; after any other error, nothing does.
func (o *Owner) Prepare(ctx context.Context, size int64, buffers *pool.Pool) error {
	zeros, err := buffers.Get(ctx)
	if err != nil {
		return err
	}
	defer buffers.Put(zeros)
	clear(zeros)

	err = o.makeDir()
	if err == nil {
		err = o.editBlank(ctx, vfs.Create, func(f vfs.File) error { return reserve(f, size) })
	}
	for at := int64(0); at < size && err == nil; at += int64(len(zeros)) {
		step := zeros[:min(int64(len(zeros)), size-at)]
		err = o.editBlank(ctx, 0, func(f vfs.File) error { return fillBlank(f, step, at) })
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, fs.ErrNotExist) {
		return unlessMissing(err)
	}
	return errors.Join(err, o.withBlank(ctx, func(path string) error { return unlessMissing(o.fs.Remove(path)) }))
}

// fillBlank syncs each step, so that a save which takes over does not wait for all to be synced.
func fillBlank(f vfs.File, zeros []byte, at int64) error {
	_, err := f.WriteAt(zeros, at)
	if err == nil && !vfs.IsDirect(f) { // Linux promotes a page on its second use, which on tmpfs is slow too.
		_, err = f.WriteAt(zeros, at)
	}
	return errors.Join(err, f.Sync())
}

// editBlank keeps the blank open for one step only, so that whoever deletes it on a full disk
// gets its room.
func (o *Owner) editBlank(ctx context.Context, mode vfs.Mode, edit func(vfs.File) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return o.withBlank(ctx, func(path string) error {
		f, err := o.fs.Open(path, vfs.Write|vfs.Uncached|mode)
		if err != nil {
			return err
		}
		o.hasBlank = true
		return errors.Join(edit(f), f.Close())
	})
}

// takeBlank gives the blank, if there is one, the name of the file that is about to be written.
func (o *Owner) takeBlank(ctx context.Context, temp File) error {
	return o.withBlank(ctx, func(path string) error {
		if !o.hasBlank {
			return nil
		}
		o.hasBlank = false
		return unlessMissing(o.fs.Rename(path, o.path(temp)))
	})
}
