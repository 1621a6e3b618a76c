package memfs

import (
	"errors"
	"io/fs"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// The values of [Op.Kind].
const (
	OpOpen    = "open"
	OpMkdir   = "mkdir"
	OpRename  = "rename"
	OpLink    = "link"
	OpSame    = "samefile" // if the hook fails it, the files differ
	OpRemove  = "remove"
	OpReadDir = "readdir"
	OpSyncDir = "syncdir"

	OpRead     = "read"
	OpWrite    = "write"
	OpSize     = "size"
	OpTruncate = "truncate"
	OpReserve  = "reserve"
	OpSync     = "sync"
	OpLock     = "lock"  // if the hook fails it, it succeeds without locking
	OpClose    = "close" // the file is closed even if the hook fails it
)

// Op describes one operation.
type Op struct {
	Kind    string
	Path    string   // for an open file, the path that it was opened by
	NewPath string   // of a rename, a link or a comparison
	Mode    vfs.Mode // how the file is, or was, opened
	Off     int64
	Bytes   int64 // the length of a range, or the size to truncate or reserve
}

// Intercept returns a view of fsys that calls hook before every operation,
// those of open files included. If hook fails, so does the operation, with no
// effect. Concurrent operations call hook concurrently, and no lock is held, so
// it may use fsys.
func Intercept(fsys vfs.FS, hook func(op Op) error) vfs.FS { return &view{fsys, hook} }

type view struct {
	fs   vfs.FS
	hook func(Op) error
}

func (v *view) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if err := v.hook(Op{Kind: OpOpen, Path: path, Mode: mode}); err != nil {
		return nil, err
	}
	f, err := v.fs.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return &viewFile{f, func(kind string, off, n int64) error {
		return v.hook(Op{Kind: kind, Path: path, Mode: mode, Off: off, Bytes: n})
	}}, nil
}

func (v *view) Mkdir(path string) error {
	if err := v.hook(Op{Kind: OpMkdir, Path: path}); err != nil {
		return err
	}
	return v.fs.Mkdir(path)
}

func (v *view) Rename(oldPath, newPath string) error {
	if err := v.hook(Op{Kind: OpRename, Path: oldPath, NewPath: newPath}); err != nil {
		return err
	}
	return v.fs.Rename(oldPath, newPath)
}

func (v *view) Link(oldPath, newPath string) error {
	if err := v.hook(Op{Kind: OpLink, Path: oldPath, NewPath: newPath}); err != nil {
		return err
	}
	return v.fs.Link(oldPath, newPath)
}

func (v *view) SameFile(a, b string) bool {
	return v.hook(Op{Kind: OpSame, Path: a, NewPath: b}) == nil && v.fs.SameFile(a, b)
}

func (v *view) Remove(path string) error {
	if err := v.hook(Op{Kind: OpRemove, Path: path}); err != nil {
		return err
	}
	return v.fs.Remove(path)
}

func (v *view) ReadDir(path string) ([]fs.DirEntry, error) {
	if err := v.hook(Op{Kind: OpReadDir, Path: path}); err != nil {
		return nil, err
	}
	return v.fs.ReadDir(path)
}

func (v *view) SyncDir(path string) error {
	if err := v.hook(Op{Kind: OpSyncDir, Path: path}); err != nil {
		return err
	}
	return v.fs.SyncDir(path)
}

type viewFile struct {
	file vfs.File
	hook func(kind string, off, n int64) error
}

func (f *viewFile) ReadAt(p []byte, off int64) (int, error) {
	if err := f.hook(OpRead, off, int64(len(p))); err != nil {
		return 0, err
	}
	return f.file.ReadAt(p, off)
}

func (f *viewFile) WriteAt(p []byte, off int64) (int, error) {
	if err := f.hook(OpWrite, off, int64(len(p))); err != nil {
		return 0, err
	}
	return f.file.WriteAt(p, off)
}

func (f *viewFile) Size() (int64, error) {
	if err := f.hook(OpSize, 0, 0); err != nil {
		return 0, err
	}
	return f.file.Size()
}

func (f *viewFile) ID() any { return f.file.ID() }

func (f *viewFile) Truncate(size int64) error {
	if err := f.hook(OpTruncate, 0, size); err != nil {
		return err
	}
	return f.file.Truncate(size)
}

func (f *viewFile) Reserve(size int64) error {
	if err := f.hook(OpReserve, 0, size); err != nil {
		return err
	}
	return f.file.Reserve(size)
}

func (f *viewFile) Sync() error {
	if err := f.hook(OpSync, 0, 0); err != nil {
		return err
	}
	return f.file.Sync()
}

func (f *viewFile) TryLock(off, n int64) (func(), bool) {
	if f.hook(OpLock, off, n) != nil {
		return func() {}, true
	}
	return f.file.TryLock(off, n)
}

func (f *viewFile) Close() error { return errors.Join(f.hook(OpClose, 0, 0), f.file.Close()) }
