package dirstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path/filepath"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/tier"
)

// Create implements [tier.Store].
func (s *Store) Create(ctx context.Context, name string, parts iter.Seq2[tier.Part, error]) error {
	path, err := s.begin(ctx, name)
	if err != nil {
		return err
	}
	if s.touch(path) == nil {
		return explain("create", name, s.taken(path))
	}
	err = s.create(ctx, path, parts, maxRestarts)
	if failed, ok := errors.AsType[sourceError](err); ok {
		return failed.error
	}
	if errors.Is(err, tier.ErrNoSpace) {
		err = fmt.Errorf("%w; free space on that disk, as `cairn prune` and `cairn rm` do", err)
	}
	return explain("create", name, err)
}

// sourceError is an error of the producer, which says nothing about the store.
type sourceError struct{ error }

// taken returns [tier.ErrExists] once the object at path is durable.
func (s *Store) taken(path string) error {
	if err := s.syncSeen(filepath.Dir(path)); err != nil {
		return err
	}
	return tier.ErrExists
}

func (s *Store) create(ctx context.Context, path string, parts iter.Seq2[tier.Part, error], restarts int) error {
	dir := filepath.Dir(path)
	var file vfs.File
	temp, err := s.makeTemp(dir, func(temp string) (err error) {
		file, err = s.fs.Open(temp, vfs.Write|vfs.Create|vfs.Exclusive|vfs.Uncached)
		return err
	})
	if file != nil {
		defer func() { _, _ = file.Close(), s.fs.Remove(temp) }() // Sync has said all that matters
	}
	if err != nil {
		return err
	}
	if err := s.fill(ctx, file, parts); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	switch err := s.fs.Link(temp, path); {
	case err == nil, s.fs.SameFile(temp, path): // NFS may report the failure of a repeated request
		if err := s.syncDir(dir); !isGone(err) {
			return err
		}
		return nil // stored, and removed since
	case errors.Is(err, fs.ErrExist):
		return s.taken(path)
	case isGone(err) && restarts > 0:
		// Remove took this for a dead writer's file. It is still open.
		return s.create(ctx, path, replay(file), restarts-1)
	default:
		return err
	}
}

// replay yields the contents of file.
func replay(file vfs.File) iter.Seq2[tier.Part, error] {
	return func(yield func(tier.Part, error) bool) {
		for off := int64(0); ; off += bufferSize {
			buf := make([]byte, bufferSize)
			n, err := file.ReadAt(buf, off)
			if errors.Is(err, io.EOF) {
				yield(tier.Part{Data: buf[:n]}, nil)
				return
			}
			if !yield(tier.Part{Data: buf[:n]}, err) {
				return
			}
		}
	}
}
