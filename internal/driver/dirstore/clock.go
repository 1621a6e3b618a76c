package dirstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// Now implements [tier.Clock]. This host's clock dates the files of its own disks. A server has
// another, which shows only in the time of a new file, so there Now needs the right to write.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	if err := ctx.Err(); err != nil {
		return time.Time{}, err
	}
	if vfs.IsLocal(s.fs, s.root) {
		return time.Now(), nil
	}
	now, err := s.dateNewFile()
	if err != nil {
		return time.Time{}, fmt.Errorf("read the clock of %s: %w: %w", s.root, errors.ErrUnsupported, err)
	}
	return now, nil
}

func (s *Store) dateNewFile() (time.Time, error) {
	temp := tempIn(s.root)
	defer func() { _ = s.fs.Remove(temp) }() // if it stays, listings hide it
	if err := s.writeFile(temp, nil); err != nil {
		return time.Time{}, err
	}
	entries, err := s.fs.ReadDir(s.root)
	i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.Name() == filepath.Base(temp) })
	if i < 0 {
		return time.Time{}, errors.Join(err, fs.ErrNotExist)
	}
	info, err := entries[i].Info()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}
