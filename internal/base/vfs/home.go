package vfs

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
)

// ExpandHome reads "~" and "~user" at the start of a path as a shell does, for a path that no
// shell has seen. A path that exists as it is spelt stays so, since the first release took "~" for
// a directory's name, and checkpoints may be there.
func ExpandHome(path string) (string, error) {
	first, rest, _ := strings.Cut(filepath.ToSlash(path), "/")
	name, isHome := strings.CutPrefix(first, "~")
	if !isHome {
		return path, nil
	}
	if _, err := os.Lstat(path); err == nil {
		return path, nil
	}
	if name == "" {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	if u, err := user.Lookup(name); err == nil {
		return filepath.Join(u.HomeDir, rest), nil
	}
	return path, nil
}
