package dirstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/tier"
)

// Swap implements [tier.Store].
func (s *Store) Swap(ctx context.Context, name string, old tier.Version, data []byte) (tier.Version, error) {
	path, err := s.begin(ctx, name)
	if err != nil {
		return "", err
	}
	for restarts := maxRestarts; ; restarts-- {
		version, err := s.swap(ctx, path+recordSuffix, old, data)
		if err == nil {
			return version, nil
		}
		if !isGone(err) || restarts == 0 {
			return "", wrapError("swap", name, err)
		}
	}
}

func (s *Store) swap(ctx context.Context, dir string, old tier.Version, data []byte) (tier.Version, error) {
	rec, err := s.findHead(ctx, dir, nil)
	if err != nil && !errors.Is(err, tier.ErrNotFound) {
		return "", err
	}
	if rec.head != old {
		return "", tier.ErrConflict
	}
	version := tier.Version(fmt.Sprintf("%d-%s", rec.counter+1, rand.Text()))
	if old == "" {
		return version, s.createRecord(ctx, dir, version, data)
	}
	return version, s.replaceVersion(ctx, dir, rec, version, data)
}

// createRecord makes the record dir with its first version.
func (s *Store) createRecord(ctx context.Context, dir string, version tier.Version, data []byte) (err error) {
	parent := filepath.Dir(dir)
	temp, err := s.makeTemp(parent, func(temp string) error {
		if err := s.fs.Mkdir(temp); !errors.Is(err, fs.ErrExist) { // NFS sent the request twice
			return err
		}
		return nil
	})
	defer func() {
		if err != nil {
			_ = s.discard(temp) // if it stays, listings hide it
		}
	}()
	if err != nil {
		return err
	}
	if err := s.writeFile(filepath.Join(temp, versionPrefix+string(version)), data); err != nil {
		return err
	}
	if err := s.writeFile(filepath.Join(temp, headPrefix+string(version)), nil); err != nil {
		return err
	}
	if err := s.syncDir(temp); err != nil {
		return err
	}
	if err := s.publish(ctx, dir, "", version, temp, dir); err != nil {
		return err
	}
	if err := s.syncDir(parent); err != nil {
		return unlessGone(err)
	}
	s.refillReserve(dir, len(data), false)
	return nil
}

// replaceVersion moves the record dir from rec to version.
func (s *Store) replaceVersion(ctx context.Context, dir string, rec recordDir, version tier.Version, data []byte) error {
	file := filepath.Join(dir, versionPrefix+string(version))
	spentReserve, err := s.writeVersion(file, data)
	if err == nil || spentReserve {
		// This is deferred so that it can use the space of the old version.
		defer s.refillReserve(dir, len(data), spentReserve)
	}
	if err == nil {
		err = s.syncDir(dir)
	}
	if err != nil {
		_ = s.fs.Remove(file) // if it stays, the next swap removes it
		return err
	}

	from, to := filepath.Join(dir, headPrefix+string(rec.head)), filepath.Join(dir, headPrefix+string(version))
	if err := s.publish(ctx, dir, rec.head, version, from, to); err != nil {
		if !errors.Is(err, tier.ErrConflict) {
			return err // the rename may yet land, and would need the file
		}
		// The rename may have landed and been overtaken at once by another swap. The
		// file can go only when a power cut cannot undo that other swap.
		if err := s.syncDir(dir); err == nil {
			_ = s.fs.Remove(file)
		}
		return err
	}
	if err := s.syncDir(dir); err != nil {
		return err
	}
	// These files were listed while the old head was current, so none of them can
	// become current again. A temporary file is a reserve that was being written.
	for _, stale := range rec.files {
		if strings.HasPrefix(stale, versionPrefix) || strings.HasPrefix(stale, tempPrefix) {
			_ = s.fs.Remove(filepath.Join(dir, stale)) // if it stays, the next swap removes it
		}
	}
	return nil
}

// publish does the rename that takes the record dir from version old to next.
// After [tier.ErrConflict], next is not current and never will be.
func (s *Store) publish(ctx context.Context, dir string, old, next tier.Version, from, to string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	renameErr := s.fs.Rename(from, to)
	if renameErr == nil {
		return nil
	}
	// NFS may send a request twice, and report that the second failed. Only the record
	// itself shows whether the rename happened.
	switch rec, err := s.findHead(ctx, dir, nil); {
	case errors.Is(err, tier.ErrNotFound), err == nil && rec.head == old:
		if errors.Is(renameErr, fs.ErrExist) {
			return tier.ErrConflict // made and removed meanwhile
		}
		return renameErr
	case err != nil:
		return err
	case rec.head == next:
		return nil
	}
	return tier.ErrConflict
}

// writeFile makes a small file and syncs its contents.
func (s *Store) writeFile(path string, data []byte) error {
	file, err := s.fs.Open(path, vfs.Write|vfs.Create|vfs.Exclusive)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
