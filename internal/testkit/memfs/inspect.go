package memfs

import (
	"bytes"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// SetCapacity limits [FS.Usage]: a write that would pass it gives
// tier.ErrNoSpace. Zero, as at first, is no limit.
func (m *FS) SetCapacity(size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = size
}

// Usage returns the total size of the files that have a name or are open.
func (m *FS) Usage() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage()
}

func (m *FS) usage() (total int64) {
	files := map[*node]bool{}
	m.root.walk("", func(_ string, n *node) { files[n] = true })
	for f := range m.open {
		files[f.node] = true
	}
	for n := range files {
		total += int64(len(n.data))
	}
	return total
}

// walk visits the files below n.
func (n *node) walk(path string, visit func(path string, file *node)) {
	if !n.isDir() {
		visit(path, n)
	}
	for name, child := range n.entries {
		child.walk(path+"/"+name, visit)
	}
}

// OpenFiles counts the files that were opened and not closed.
func (m *FS) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.open)
}

// Files returns the absolute, slash-separated paths of all files, sorted.
func (m *FS) Files() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var paths []string
	m.root.walk("", func(path string, _ *node) { paths = append(paths, path) })
	slices.Sort(paths)
	return paths
}

// ReadFile returns a copy of a file's contents.
func (m *FS) ReadFile(name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, n, err := m.find("read", name)
	if err != nil {
		return nil, err
	}
	if n.isDir() {
		return nil, pathError("read", name, syscall.EISDIR)
	}
	return bytes.Clone(n.data), nil
}

// WriteFile durably sets a file's contents, whatever the capacity. It makes the
// file and its directories if need be; links and open files see the change.
func (m *FS) WriteFile(name string, data []byte) error {
	dir := filepath.Dir(name)
	if err := vfs.MkdirAll(m, dir); err != nil {
		return err
	}
	f, err := m.Open(name, vfs.Write|vfs.Create)
	if err != nil {
		return err
	}
	m.mu.Lock()
	n := f.(*file).node
	n.setSynced(bytes.Clone(data))
	n.modified = time.Now()
	m.mu.Unlock()
	if err := f.Close(); err != nil {
		return err
	}
	return m.SyncDir(dir)
}
