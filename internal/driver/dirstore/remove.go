package dirstore

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/cairnckpt/cairn/tier"
)

// Remove implements [tier.Store]. It also clears the temporary files from each
// named directory. A power cut may bring back what it removed.
func (s *Store) Remove(ctx context.Context, names ...string) error {
	var errs []error
	for _, name := range names {
		path, err := s.begin(ctx, name)
		if err == nil {
			err = wrapError("remove", name, s.remove(path))
		}
		errs = append(errs, err)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			break
		}
	}
	return errors.Join(errs...)
}

// remove removes the record at path, or else the object. A file beside a record of its name is
// not one that the store wrote.
func (s *Store) remove(path string) error {
	if s.asFiles {
		return s.removeObject(path)
	}
	if found, err := s.removeRecord(path + recordSuffix); found || err != nil {
		return err
	}
	return s.removeObject(path)
}

// removeObject removes a file, or a directory that has only temporary entries.
func (s *Store) removeObject(path string) error {
	err := s.fs.Remove(path)
	if errors.Is(err, fs.ErrExist) {
		if err = s.sweep(path); err == nil {
			err = s.fs.Remove(path)
		}
	}
	if isGone(err) || isNotDir(err) || errors.Is(err, fs.ErrExist) {
		return nil // removeRecord reports a root that is a file
	}
	return err
}

func (s *Store) removeRecord(dir string) (found bool, err error) {
	err = s.touch(dir)
	if isNotDir(err) {
		_, err = lookup(s, dir, s.fs.ReadDir)
	} else if err == nil {
		return true, s.discard(dir)
	}
	if isGone(err) || errors.Is(err, tier.ErrNotFound) {
		return false, nil
	}
	return false, err
}

// sweep removes the temporary entries of dir. It cannot tell whether their writers
// are alive: one that is finds its entry gone, and starts over.
func (s *Store) sweep(dir string) error {
	entries, err := s.fs.ReadDir(dir)
	if err != nil {
		return err
	}
	var errs []error
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case !strings.HasPrefix(entry.Name(), tempPrefix):
		case entry.IsDir():
			errs = append(errs, s.discard(path))
		default:
			errs = append(errs, s.removeAll(path))
		}
	}
	return errors.Join(errs...)
}

// discard removes a record's directory, whether that has been published or is still
// temporary. It renames the directory before it empties it, so that neither a power
// cut nor a writer's rename can leave half a record under the record's name.
func (s *Store) discard(dir string) error {
	parent := filepath.Dir(dir)
	trash := tempIn(parent)
	err := s.fs.Rename(dir, trash)
	if err != nil && s.touch(trash) != nil { // NFS may report a rename that worked as failed
		return unlessGone(err)
	}
	if err := s.syncDir(parent); err != nil {
		return unlessGone(err)
	}
	return s.removeAll(trash)
}

func (s *Store) removeAll(path string) error {
	if err := s.fs.Remove(path); !errors.Is(err, fs.ErrExist) {
		return unlessGone(err)
	}
	entries, err := s.fs.ReadDir(path)
	if err != nil {
		return unlessGone(err)
	}
	for _, entry := range entries {
		// NFS keeps a file that is open under such a name, until it is closed.
		if !strings.HasPrefix(entry.Name(), ".nfs") {
			if err := s.removeAll(filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err := s.fs.Remove(path); !errors.Is(err, fs.ErrExist) {
		return unlessGone(err)
	}
	return nil // listings hide what is left, and the next sweep removes it
}

func unlessGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}
