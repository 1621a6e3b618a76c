// Package dir keeps checkpoints in a directory: on a local disk, or on a file
// system that all ranks share, such as NFS or Lustre.
//
// It needs hard links, an atomic rename and fsync, and no file locks. A mount
// without hard links, such as BlobFuse, Blob NFS or Azure Files over SMB, can be
// read, but writing to it gives [tier.ErrUnusable]: use a container's Blob URL instead.
//
// NFS must not be mounted with nocto, which hides other nodes' writes for minutes.
package dir

import (
	"fmt"
	"path/filepath"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/tier"
)

// Options configures [Open]. The zero value works.
type Options struct {
	// Shared leaves the permissions of new files and directories to the umask.
	// Without it, they are private to the user.
	Shared bool
}

// Open returns the store in the directory path. It touches nothing: the first
// write makes the directory, and until then the store is empty. A relative
// path is resolved now, so changing directory later does not move the store.
// A path that starts with "~" is in a home directory, unless it exists as it is spelt.
func Open(path string, opts Options) (tier.Store, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the directory's path is empty", tier.ErrUnusable)
	}
	root, err := vfs.ExpandHome(path)
	if err == nil {
		root, err = filepath.Abs(root)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: resolve %q: %w", tier.ErrUnusable, path, err)
	}
	return dirstore.New(vfs.OS{Shared: opts.Shared}, root), nil
}
