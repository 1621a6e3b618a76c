// Package memfs holds the test doubles of [vfs.FS]: a file system in memory
// whose power can be cut, and a wrapper that injects faults into any other.
// Neither does I/O or starts a goroutine, so both work inside testing/synctest.
//
// An [FS] knows which of its writes and names have been synced. [FS.Clone] returns
// what is left when the process is killed, and [FS.Crash] what is left when the power
// fails. A test typically calls one of them from the hook of [Intercept], before every
// operation, and checks that each result can be recovered from.
package memfs

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// FS is a [vfs.FS] in memory. Relative paths start at its root.
type FS struct {
	mu       sync.Mutex
	root     *node
	journal  []change // not yet durable, oldest first
	open     map[*file]struct{}
	capacity int64
}

// node is a file or, if it has entries, a directory.
type node struct {
	entries, syncedEntries map[string]*node

	data, syncedData []byte
	aliased          bool    // data must be copied before it is changed
	writes           []write // not yet synced; applied to syncedData, they give data
	modified         time.Time
}

func newDir() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}, modified: time.Now()}
}

func (n *node) isDir() bool { return n.entries != nil }

// slot is a name in a directory.
type slot struct {
	dir  *node
	name string
}

// change sets slots, or with nil clears them, as one atomic step.
type change map[slot]*node

// New returns a file system that has only its root.
func New() *FS { return &FS{root: newDir(), open: map[*file]struct{}{}} }

func elements(name string) []string {
	return strings.FieldsFunc(path.Clean("/"+filepath.ToSlash(name)), func(r rune) bool { return r == '/' })
}

// resolve returns the slot of a path, and what is in it, if anything.
func (m *FS) resolve(op, name string) (slot, *node, error) {
	var at slot
	n := m.root
	for _, elem := range elements(name) {
		if n == nil {
			return slot{}, nil, pathError(op, name, syscall.ENOENT)
		}
		if !n.isDir() {
			return slot{}, nil, pathError(op, name, vfs.ErrNotDir)
		}
		at, n = slot{n, elem}, n.entries[elem]
	}
	return at, n, nil
}

// find is resolve for a path that must exist.
func (m *FS) find(op, name string) (slot, *node, error) {
	at, n, err := m.resolve(op, name)
	if err == nil && n == nil {
		err = pathError(op, name, syscall.ENOENT)
	}
	return at, n, err
}

func pathError(op, name string, err error) error { return &fs.PathError{Op: op, Path: name, Err: err} }

func (m *FS) record(c change) {
	for at, n := range c {
		set(at.dir.entries, at.name, n)
		at.dir.modified = time.Now()
	}
	m.journal = append(m.journal, c)
}

func set(entries map[string]*node, name string, n *node) {
	if n == nil {
		delete(entries, name)
	} else {
		entries[name] = n
	}
}

// Open implements [vfs.FS].
func (m *FS) Open(name string, mode vfs.Mode) (vfs.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, n, err := m.resolve("open", name)
	switch {
	case err != nil:
		return nil, err
	case n == nil && mode&vfs.Create == 0:
		return nil, pathError("open", name, syscall.ENOENT)
	case n == nil:
		n = &node{modified: time.Now()}
		m.record(change{at: n})
	case mode&vfs.Create != 0 && mode&vfs.Exclusive != 0:
		return nil, pathError("open", name, syscall.EEXIST)
	case n.isDir() && mode&(vfs.Write|vfs.Create) != 0:
		return nil, pathError("open", name, syscall.EISDIR)
	}
	f := &file{fs: m, node: n, name: name, writable: mode&vfs.Write != 0}
	m.open[f] = struct{}{}
	return f, nil
}

// Mkdir implements [vfs.FS].
func (m *FS) Mkdir(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.add("mkdir", name, newDir())
}

func (m *FS) add(op, name string, n *node) error {
	at, old, err := m.resolve(op, name)
	if err != nil {
		return err
	}
	if old != nil {
		return pathError(op, name, syscall.EEXIST)
	}
	m.record(change{at: n})
	return nil
}

// Link implements [vfs.FS].
func (m *FS) Link(oldPath, newPath string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, n, err := m.find("link", oldPath)
	if err != nil {
		return err
	}
	if n.isDir() {
		return pathError("link", oldPath, syscall.EPERM)
	}
	return m.add("link", newPath, n)
}

// SameFile implements [vfs.FS].
func (m *FS) SameFile(a, b string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, nodeA, errA := m.find("stat", a)
	_, nodeB, errB := m.find("stat", b)
	return errA == nil && errB == nil && nodeA == nodeB
}

// Rename implements [vfs.FS]. Like os.Rename, it never replaces a directory.
func (m *FS) Rename(oldPath, newPath string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	from, n, err := m.find("rename", oldPath)
	if err != nil {
		return err
	}
	to, old, err := m.resolve("rename", newPath)
	outer, inner := elements(oldPath), elements(newPath)
	switch {
	case err != nil:
		return err
	case old != nil && old.isDir():
		return pathError("rename", newPath, syscall.EEXIST)
	case old != nil && n.isDir():
		return pathError("rename", newPath, vfs.ErrNotDir)
	case len(inner) > len(outer) && slices.Equal(outer, inner[:len(outer)]):
		return pathError("rename", newPath, syscall.EINVAL)
	case old != n:
		m.record(change{from: nil, to: n})
	}
	return nil
}

// Remove implements [vfs.FS].
func (m *FS) Remove(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, n, err := m.find("remove", name)
	switch {
	case err != nil:
		return err
	case n == m.root:
		return pathError("remove", name, syscall.EBUSY)
	case len(n.entries) > 0:
		return pathError("remove", name, syscall.ENOTEMPTY)
	}
	m.record(change{at: nil})
	return nil
}

// ReadDir implements [vfs.FS]. Entries are sorted.
func (m *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, dir, err := m.find("readdir", name)
	if err != nil {
		return nil, err
	}
	if !dir.isDir() {
		return nil, pathError("readdir", name, vfs.ErrNotDir)
	}
	var entries []fs.DirEntry
	for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
		n := dir.entries[name]
		entries = append(entries, fs.FileInfoToDirEntry(info{n, name, int64(len(n.data)), n.modified}))
	}
	return entries, nil
}

type info struct {
	node     *node
	name     string
	size     int64
	modified time.Time
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) ModTime() time.Time { return i.modified }
func (i info) IsDir() bool        { return i.node.isDir() }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.IsDir() {
		return fs.ModeDir | 0o700
	}
	return 0o600
}
