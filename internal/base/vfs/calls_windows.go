package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// These calls behave as those of Unix do, where Cairn relies on that and package os does not.

// ErrNotDir means that a path leads through a file, or names one where a directory is wanted.
// Package syscall's error for that is also the one for a missing directory.
var ErrNotDir = errors.New("not a directory")

// openFile lets others rename and remove the file while it is open.
func openFile(path string, flag int, _ fs.FileMode) (*os.File, error) {
	var access, disposition uint32 = windows.GENERIC_READ, windows.OPEN_EXISTING
	if flag&os.O_RDWR != 0 {
		access |= windows.GENERIC_WRITE
	}
	switch flag & (os.O_CREATE | os.O_EXCL) {
	case os.O_CREATE:
		disposition = windows.OPEN_ALWAYS
	case os.O_CREATE | os.O_EXCL:
		disposition = windows.CREATE_NEW
	}
	var handle windows.Handle
	err := call(path, func() (err error) {
		handle, err = openHandle(path, access, windows.FILE_SHARE_DELETE, disposition)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}

// openHandle opens a file or a directory, which others may read and write meanwhile, and do what share adds.
func openHandle(path string, access, share, disposition uint32) (handle windows.Handle, err error) {
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		share |= windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE
		handle, err = windows.CreateFile(name, access, share, nil, disposition, windows.FILE_ATTRIBUTE_NORMAL|windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	}
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return handle, nil
}

func mkdir(path string, perm fs.FileMode) error { return explainMissing(path, os.Mkdir(path, perm)) }

// rename lets only one of two racers succeed. Windows renames a file by opening it and then renaming
// the handle, so both could, unless the first keeps the second from opening it.
func rename(oldPath, newPath string) error {
	target, err := renameInfo(newPath)
	if err != nil {
		return err
	}
	return call(oldPath, func() error {
		if info, err := os.Lstat(newPath); err == nil && info.IsDir() {
			return &os.LinkError{Op: "rename", Old: oldPath, New: newPath, Err: fs.ErrExist}
		}
		handle, err := openHandle(oldPath, windows.DELETE, 0, windows.OPEN_EXISTING)
		if err != nil {
			return err
		}
		defer windows.CloseHandle(handle) //nolint:errcheck // Nothing was written through it.
		if err := windows.SetFileInformationByHandle(handle, windows.FileRenameInfo, &target[0], uint32(len(target))); err != nil {
			return &os.LinkError{Op: "rename", Old: oldPath, New: newPath, Err: err}
		}
		return nil
	})
}

// renameInfo returns a FILE_RENAME_INFO that replaces the file at path.
func renameInfo(path string) ([]byte, error) {
	type header struct {
		replace   uint32
		root      windows.Handle
		nameBytes uint32 // without the zero that ends it
		name      [1]uint16
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	name, err := windows.UTF16FromString(path)
	if err != nil {
		return nil, err
	}
	buf := make([]byte, int(unsafe.Sizeof(header{}))+2*len(name))
	info := (*header)(unsafe.Pointer(&buf[0]))
	info.replace, info.nameBytes = 1, uint32(2*(len(name)-1))
	copy(unsafe.Slice(&info.name[0], len(name)), name)
	return buf, nil
}

func link(oldPath, newPath string) error {
	return call(oldPath, func() error { return os.Link(oldPath, newPath) })
}

func remove(path string) error { return call(path, func() error { return os.Remove(path) }) }

func readDir(path string) ([]fs.DirEntry, error) {
	dir, err := openFile(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close() //nolint:errcheck // only read from
	if info, err := dir.Stat(); err == nil && !info.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: path, Err: ErrNotDir}
	}
	entries, err := dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, explainMissing(path, err)
}

// syncDir does nothing, since a directory cannot be synced here.
func syncDir(string) error { return nil }

func isNoSpace(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL) || errors.Is(err, windows.ERROR_DISK_QUOTA_EXCEEDED)
}

// call repeats an operation on a path for up to a second while the file may be in another's hands:
// while it is being renamed, deleted or scanned for viruses. Some of that looks like a lack of rights.
func call(path string, operation func() error) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := operation()
		busy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !busy || pause > time.Second {
			return explainMissing(path, err)
		}
		time.Sleep(pause)
	}
}

// explainMissing lets an error match fs.ErrNotExist only if a directory above path can be read.
// Windows gives such errors for a share or a drive that it cannot reach too, which must not look
// like an empty store.
func explainMissing(path string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := filepath.Dir(path); !errors.Is(err, windows.ERROR_BAD_NETPATH); dir = filepath.Dir(dir) {
		info, statErr := os.Stat(dir)
		if statErr == nil && info.IsDir() {
			return err
		}
		if statErr == nil {
			return fmt.Errorf("%s: %w", dir, ErrNotDir)
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return fmt.Errorf("the drive or the share cannot be reached: %s", err.Error())
}
