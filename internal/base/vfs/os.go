package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"unsafe"

	"github.com/cairnckpt/cairn/tier"
)

// OS is the real file system.
type OS struct {
	// Shared leaves permissions to the umask. Without it, new files and
	// directories are private to the user.
	Shared bool
}

func (o OS) perm(private, shared fs.FileMode) fs.FileMode {
	if o.Shared {
		return shared
	}
	return private
}

// Open implements FS.
func (o OS) Open(path string, mode Mode) (File, error) {
	access, create := os.O_RDONLY, 0
	if mode&Write != 0 {
		access = os.O_RDWR
	}
	if mode&Create != 0 {
		create |= os.O_CREATE
	}
	if mode&Exclusive != 0 {
		create |= os.O_EXCL
	}
	f, err := openFile(path, access|create, o.perm(0o600, 0o666))
	if err != nil {
		return nil, markNoSpace(err)
	}
	file := &osFile{File: f, uncached: mode&Uncached != 0}
	if file.uncached {
		file.direct = openDirect(f, access)
		stopReadAhead(f)
	}
	return file, nil
}

// Mkdir implements FS.
func (o OS) Mkdir(path string) error { return markNoSpace(mkdir(path, o.perm(0o700, 0o777))) }

// Rename implements FS.
func (OS) Rename(oldPath, newPath string) error { return markNoSpace(rename(oldPath, newPath)) }

// Link implements FS.
func (OS) Link(oldPath, newPath string) error { return markNoSpace(link(oldPath, newPath)) }

// SameFile implements FS. It asks about each path, because on some Windows volumes
// the entries of a directory have no identity, and all look like one file.
func (OS) SameFile(a, b string) bool {
	infoA, errA := os.Lstat(a)
	infoB, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Remove implements FS.
func (OS) Remove(path string) error { return remove(path) }

// ReadDir implements FS.
func (OS) ReadDir(path string) ([]fs.DirEntry, error) { return readDir(path) }

// SyncDir implements FS.
func (OS) SyncDir(path string) error { return markNoSpace(syncDir(path)) }

// markNoSpace makes the error of a full disk or quota match tier.ErrNoSpace.
func markNoSpace(err error) error {
	if isNoSpace(err) {
		return fmt.Errorf("%w: %w", tier.ErrNoSpace, err)
	}
	return err
}

type osFile struct {
	*os.File
	direct   *os.File // the same file without the page cache, or nil
	uncached bool
}

// isDirect reports whether a transfer can bypass the page cache, and is large
// enough to gain by it.
func (f *osFile) isDirect(p []byte, off int64) bool {
	const worthwhile = 16 * Align
	return f.direct != nil && len(p) >= worthwhile && off%Align == 0 && Aligned(p)
}

// Aligned reports whether p's address and length are multiples of Align.
func Aligned(p []byte) bool {
	return len(p)%Align == 0 && uintptr(unsafe.Pointer(unsafe.SliceData(p)))%Align == 0
}

func (f *osFile) ReadAt(p []byte, off int64) (int, error) {
	if f.isDirect(p, off) {
		// A short direct read ends at an unaligned offset, and going on from there gives
		// EINVAL. The whole range is then read again through the page cache.
		if n, err := f.direct.ReadAt(p, off); !errors.Is(err, syscall.EINVAL) {
			return n, err
		}
	}
	n, err := f.File.ReadAt(p, off)
	if f.uncached && n > 0 {
		// Only whole pages are dropped.
		start, end := off&^(Align-1), (off+int64(n)+Align-1)&^(Align-1)
		dropCache(f.File, start, end-start)
	}
	return n, err
}

func (f *osFile) WriteAt(p []byte, off int64) (int, error) {
	if f.isDirect(p, off) {
		// EINVAL means that the device wants a coarser alignment than Align.
		if n, err := f.direct.WriteAt(p, off); !errors.Is(err, syscall.EINVAL) {
			return n, markNoSpace(err)
		}
	}
	n, err := f.File.WriteAt(p, off)
	return n, markNoSpace(err)
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *osFile) Truncate(size int64) error { return markNoSpace(f.File.Truncate(size)) }

func (f *osFile) Sync() error {
	if err := f.File.Sync(); err != nil {
		return markNoSpace(err)
	}
	if f.uncached {
		dropCache(f.File, 0, 0)
	}
	return nil
}

func (f *osFile) Close() error {
	var err error
	if f.direct != nil {
		err = f.direct.Close()
	}
	return markNoSpace(errors.Join(err, f.File.Close()))
}
