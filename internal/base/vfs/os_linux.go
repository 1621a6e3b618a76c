package vfs

import (
	"errors"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openDirect opens f again for direct I/O. It returns nil where that is not
// supported, or is pointless because the file lives in memory.
func openDirect(f *os.File, access int) *os.File {
	if inMemory(f) {
		return nil
	}
	// It is opened by its descriptor, since the name may already belong to another file.
	direct, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(f.Fd())), access|unix.O_DIRECT, 0)
	if err != nil {
		return nil
	}
	return direct
}

func inMemory(f *os.File) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &stat) == nil && stat.Type == unix.TMPFS_MAGIC
}

func onLocalDisk(path string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return false
	}
	switch uint32(stat.Type) { // Its type differs between architectures.
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}

// stopReadAhead keeps the kernel from caching pages beyond the range that is read,
// which dropCache would miss.
func stopReadAhead(f *os.File) {
	_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_RANDOM) // only advice
}

// dropCache evicts a range of f from the page cache, or all of f if n is zero.
func dropCache(f *os.File, off, n int64) {
	_ = unix.Fadvise(int(f.Fd()), off, n, unix.FADV_DONTNEED) // only advice
}

// ID includes the time of the last change, since the number of a deleted file is given out again.
func (f *osFile) ID() any {
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil {
		return nil
	}
	type id struct {
		device, inode uint64
		changed       unix.Timespec
	}
	return id{stat.Dev, stat.Ino, stat.Ctim}
}

func (f *osFile) Reserve(size int64) error {
	if size == 0 || inMemory(f.File) { // there, reserving costs a pass over the pages
		return nil
	}
	err := unix.Fallocate(int(f.Fd()), 0, 0, size)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return markNoSpace(&fs.PathError{Op: "reserve", Path: f.Name(), Err: err})
	}
	return nil
}

func (f *osFile) TryLock(off, n int64) (func(), bool) {
	set := func(kind int16) error {
		return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: off, Len: n})
	}
	if err := set(unix.F_WRLCK); errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return nil, false
	}
	return func() { _ = set(unix.F_UNLCK) }, true // closing the file unlocks too
}
