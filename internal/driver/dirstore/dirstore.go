// Package dirstore keeps a [tier.Store] in a directory, on a local disk or on
// NFS or Lustre. It takes no file locks, which some mounts keep on one node:
// all agreement comes from link and rename.
//
// It is the driver behind package tier/dir, which gives it the real file system.
// Tests give it one whose power they can cut.
//
// # Layout
//
//	saves/1/manifest            the object "saves/1/manifest"
//	catalog.record/             the record "catalog"
//	catalog.record/v-7-<id>     the bytes of version "7-<id>", which never change
//	catalog.record/head-7-<id>  an empty file that names the current version
//	catalog.record/reserve      space set aside for a swap on a full disk
//	.tmp-<id>                   in any directory: a write or a removal under way
//
// Each id is random. An element of a name that itself ends in ".record", with
// or without underscores after it, is stored with one more underscore.
//
// # Objects
//
// An object is written to a temporary file, synced, and linked to its name,
// which fails if the name is taken.
//
// # Records
//
// A record's directory is built under a temporary name and renamed into place,
// which fails if the record exists. To remove it, it is renamed away first. So
// a record's directory always has one head and that head's version file, and
// anything else is damage: an error, never a missing record.
//
// A swap syncs the new version file and then renames the old head to the new.
// Only one rename can find the old head. The winner deletes the other versions.
//
// # Durability
//
// A file gets its name only after its contents and its directory are durable.
// A writer may still die between giving the name and syncing the directory. So
// every call that reports a name, by reading it, listing it or finding it taken,
// first syncs the directory too: what anybody has seen survives a power cut.
//
// The temporary files of a writer that died are hidden from listings, and go
// when Remove is called on their directory.
package dirstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/tier"
)

const (
	recordSuffix = ".record"
	tempPrefix   = ".tmp-"
)

// Store is a [tier.Store] in a directory.
type Store struct {
	fs       vfs.FS
	root     string
	asFiles  bool        // see AsFiles
	writable atomic.Bool // the mount is known to have hard links
	buffers  sync.Pool   // of *[]byte, for writers
	synced   recentNames // of objects that have been read, and are known to be durable
	mount    func() vfs.Mount
}

// New returns the store at root. It touches nothing: the first write makes
// root, and until then the store is empty.
func New(fsys vfs.FS, root string) *Store {
	root = filepath.Clean(root)
	return &Store{fs: fsys, root: root, mount: sync.OnceValue(func() vfs.Mount { return vfs.MountOf(fsys, root) })}
}

// Below implements [tier.Nester].
func (s *Store) Below(dir string) tier.Store { return New(s.fs, filepath.Join(s.root, dir)) }

// String implements [tier.Store].
func (s *Store) String() string { return s.root }

// Close implements [tier.Store]. There is nothing to free.
func (*Store) Close() error { return nil }

// begin checks a call's name and context, and returns the path of the named object.
func (s *Store) begin(ctx context.Context, name string) (string, error) {
	if err := tier.CheckName(name); err != nil {
		return "", err
	}
	path := s.root
	for elem := range strings.SplitSeq(name, "/") {
		if needsEscape(elem) && !s.asFiles {
			elem += "_"
		}
		path = filepath.Join(path, elem)
	}
	return path, ctx.Err()
}

func needsEscape(elem string) bool {
	return strings.HasSuffix(strings.TrimRight(elem, "_"), recordSuffix)
}

// parseEntry turns a file's name back into an element of an object's name. That is empty for a
// temporary file, or one that the store did not write.
func (s *Store) parseEntry(file string) (elem string, isRecord bool) {
	if s.asFiles && !strings.HasPrefix(file, ".") {
		return file, false
	}
	elem, isRecord = strings.CutSuffix(file, recordSuffix)
	if needsEscape(elem) {
		elem = strings.TrimSuffix(elem, "_")
	}
	if tier.CheckName(elem) != nil {
		return "", false
	}
	return elem, isRecord
}

func tempIn(dir string) string { return filepath.Join(dir, tempPrefix+rand.Text()) }

// wrapError says which operation failed, and makes an error of the file system match
// the corresponding error of package tier, if there is one.
func wrapError(op, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, tier.ErrUnusable):
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		err = fmt.Errorf("%w: %w", tier.ErrDenied, err)
	case isNotDir(err), errors.Is(err, syscall.ELOOP):
		err = fmt.Errorf("%w: %w", tier.ErrUnusable, err)
	case errors.Is(err, syscall.ENAMETOOLONG):
		err = fmt.Errorf("%w: %w", tier.ErrBadName, err)
	}
	return fmt.Errorf("%s %q: %w", op, name, err)
}

// isNotDir reports whether a path led through a file.
func isNotDir(err error) bool { return errors.Is(err, vfs.ErrNotDir) }

// isGone reports whether a path is missing, or was removed by another NFS client.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE)
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}
