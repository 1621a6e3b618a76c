//go:build !windows

package vfs

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// ErrNotDir means that a path leads through a file, or names one where a directory is wanted.
const ErrNotDir = syscall.ENOTDIR

func openFile(path string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag, perm)
}

func mkdir(path string, perm fs.FileMode) error { return os.Mkdir(path, perm) }

func rename(oldPath, newPath string) error { return os.Rename(oldPath, newPath) }

func link(oldPath, newPath string) error { return os.Link(oldPath, newPath) }

func remove(path string) error { return os.Remove(path) }

func readDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func isNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
