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
		return wrapError("create", name, s.reportTaken(path))
	}
	err = s.create(ctx, path, parts, maxRestarts)
	if failed, ok := errors.AsType[producerError](err); ok {
		return failed.error
	}
	if errors.Is(err, tier.ErrNoSpace) {
		err = fmt.Errorf("%w; free space on that disk, as `cairn prune` and `cairn rm` do", err)
	}
	return wrapError("create", name, err)
}

// producerError is an error that the parts yielded. It says nothing about the store.
type producerError struct{ error }

// reportTaken makes the name of the object at path durable, and returns [tier.ErrExists].
func (s *Store) reportTaken(path string) error {
	if err := s.syncSeen(filepath.Dir(path)); err != nil {
		return err
	}
	return tier.ErrExists
}

// create writes parts to a temporary file, and links that to path. If the file is
// removed first, it starts over, at most restarts times.
func (s *Store) create(ctx context.Context, path string, parts iter.Seq2[tier.Part, error], restarts int) error {
	dir := filepath.Dir(path)
	var file vfs.File
	temp, err := s.makeTemp(dir, func(temp string) (err error) {
		file, err = s.fs.Open(temp, vfs.Write|vfs.Create|vfs.Exclusive|vfs.Uncached)
		return err
	})
	if file != nil {
		defer func() {
			_ = file.Close()      // Sync reports a write that failed
			_ = s.fs.Remove(temp) // if it stays, listings hide it
		}()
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

	err = s.fs.Link(temp, path)
	switch {
	// NFS may send a request twice, and report that the second failed.
	case err == nil, s.fs.SameFile(temp, path):
		if err := s.syncDir(dir); !isGone(err) {
			return err
		}
		return nil // stored, and removed since
	case errors.Is(err, fs.ErrExist):
		return s.reportTaken(path)
	case isGone(err) && restarts > 0:
		// Remove took the temporary file for a dead writer's. The parts cannot be had
		// again, but the file is still open, so its contents can.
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
