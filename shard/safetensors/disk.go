package safetensors

import (
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"
)

// disk holds the file operations whose failure Write must survive.
type disk struct {
	create  func(path string) (newFile, error)
	link    func(from, to string) error
	rename  func(from, to string) error
	syncDir func(path string) error
	dirPerm os.FileMode
}

type newFile interface {
	io.WriterAt
	io.Closer
	Sync() error
}

func osDisk(shared bool) disk {
	perm, dirPerm := os.FileMode(0o600), os.FileMode(0o700)
	if shared {
		perm, dirPerm = 0o666, 0o777
	}
	create := func(path string) (newFile, error) { return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm) }
	return disk{create: create, link: os.Link, rename: os.Rename, syncDir: syncDir, dirPerm: dirPerm}
}

// syncDir makes a directory's names durable, where the system has a way to.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, dir.Close())
}
