package dirstore

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/tier"
)

// maxRestarts bounds how often a write starts over because its directory or
// its temporary file was removed under it.
const maxRestarts = 16

// syncDir makes a directory's entries durable. File systems that refuse the
// call have nothing to flush: they change directories synchronously.
func (s *Store) syncDir(dir string) error {
	if err := s.fs.SyncDir(dir); !isAny(err, errors.ErrUnsupported, syscall.EINVAL) {
		return err
	}
	return nil
}

// syncSeen makes durable the names that a reader has seen in dir. It is no error if
// the reader may not do that, as on a read-only mount.
func (s *Store) syncSeen(dir string) error {
	if err := s.syncDir(dir); !isAny(err, syscall.EROFS, fs.ErrPermission) {
		return err
	}
	return nil
}

// parents returns the directories above path, from the root's parent down.
func (s *Store) parents(path string) []string {
	var dirs []string
	for path != s.root {
		path = filepath.Dir(path)
		dirs = append(dirs, path)
	}
	dirs = append(dirs, filepath.Dir(s.root))
	slices.Reverse(dirs)
	return dirs
}

// touch opens and closes a file or a directory.
func (s *Store) touch(path string) error {
	f, err := s.fs.Open(path, 0)
	if err != nil {
		return err
	}
	return f.Close()
}

// lookup calls open on path, and gives [tier.ErrNotFound] only if the store
// works and path is not in it.
func lookup[T any](s *Store, path string, open func(path string) (T, error)) (T, error) {
	found, err := open(path)
	if isGone(err) {
		// An NFS client remembers for up to a minute that a name was missing,
		// unless the directory is opened.
		for _, dir := range s.parents(path) {
			_ = s.touch(dir) // the second attempt reports what matters
		}
		found, err = open(path)
	}
	if isNotDir(err) {
		if _, err := s.fs.ReadDir(s.root); err != nil {
			return found, err
		}
		return found, tier.ErrNotFound // below an object
	}
	if errors.Is(err, fs.ErrNotExist) {
		return found, tier.ErrNotFound
	}
	return found, err
}

// makeTemp calls build to make a temporary file or directory in dir, and then makes
// dir durable. The order matters: if dir is removed and made anew after the sync, the
// temporary entry goes with it, so nothing is published in a directory that is not
// durable.
func (s *Store) makeTemp(dir string, build func(temp string) error) (temp string, err error) {
	for range maxRestarts {
		temp = tempIn(dir)
		if err = s.prepare(dir); err == nil {
			err = build(temp)
		}
		if !isGone(err) {
			break
		}
	}
	if err != nil {
		return temp, err
	}
	// Whoever made these directories may have died before syncing them.
	for i, parent := range s.parents(dir) {
		sync := s.syncDir
		if i == 0 { // outside the store
			sync = s.syncSeen
		}
		// If one is gone, so is temp, and publishing it will fail.
		if err := sync(parent); err != nil && !isGone(err) {
			return temp, err
		}
	}
	return temp, nil
}

// prepare makes dir, and on the first write checks that the mount can hold a
// store. If it cannot, nothing is left on it.
func (s *Store) prepare(dir string) error {
	made, err := s.mkdirs(dir)
	if err != nil || s.writable.Load() {
		return err
	}
	if err := s.probeLink(dir); err != nil {
		for _, dir := range slices.Backward(made) {
			_ = s.fs.Remove(dir) // somebody else may be using it by now
		}
		return err
	}
	// The directories above the root may be new too. One that refuses a sync is on
	// another mount or belongs to somebody else, and so is not new.
	for dir := filepath.Dir(s.root); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if err := s.fs.SyncDir(filepath.Dir(dir)); isAny(err, syscall.EIO, tier.ErrNoSpace) {
			return err
		}
	}
	s.writable.Store(true)
	return nil
}

// mkdirs makes dir and its missing parents, and returns those that it made.
func (s *Store) mkdirs(dir string) (made []string, err error) {
	err = s.fs.Mkdir(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if made, err = s.mkdirs(parent); err != nil {
			return made, err
		}
		err = s.fs.Mkdir(dir)
	}
	switch {
	case err == nil:
		return append(made, dir), nil
	case errors.Is(err, fs.ErrExist):
		return made, nil
	}
	return made, err
}

// probeLink refuses mounts without hard links. Those are object stores dressed
// as file systems, whose rename is not atomic either.
func (s *Store) probeLink(dir string) error {
	const enotsupp = syscall.Errno(524) // the kernel's own code, which its NFS client lets out
	first, second := tempIn(dir), tempIn(dir)
	f, err := s.fs.Open(first, vfs.Write|vfs.Create|vfs.Exclusive)
	if err != nil {
		return err
	}
	if err = f.Close(); err == nil {
		err = s.fs.Link(first, second)
		if isAny(err, errors.ErrUnsupported, fs.ErrPermission, enotsupp, syscall.EMLINK) {
			err = fmt.Errorf("%w: %s is on a mount without hard links, where writes cannot be atomic; "+
				"if that is BlobFuse or Blob NFS, give the container's Blob URL instead; for Azure Files, use an NFS share and not SMB: %w", tier.ErrUnusable, s.root, err)
		}
	}
	// If these stay, listings hide them.
	_ = s.fs.Remove(first)
	_ = s.fs.Remove(second)
	if errors.Is(err, fs.ErrExist) {
		return nil // NFS sent the request twice
	}
	return err
}
