package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// ErrNoSpool means that a directory has nothing that a job would have left in its spool.
var ErrNoSpool = errors.New("not a spool")

// Check gives [ErrNoSpool] unless a directory is a spool, or is empty, as one is that has not been
// used or has been cleaned. It reports whether it is empty.
func Check(fsys vfs.FS, root string) (empty bool, err error) {
	entries, err := fsys.ReadDir(root)
	if err != nil {
		return false, fmt.Errorf("read the spool: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") || e.Name() == "lost+found" })
	if parent := Root(root); parent != root {
		return false, fmt.Errorf("%s is %w, but one run's folder in the spool %s", root, ErrNoSpool, parent)
	}
	if len(entries) == 0 || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return isRunDir(fsys, root, e) }) {
		return len(entries) == 0, nil
	}
	for _, e := range entries {
		below := filepath.Join(root, e.Name())
		if inner, _ := fsys.ReadDir(below); slices.ContainsFunc(inner, isLaunchDir) {
			return false, fmt.Errorf("%s is %w, but %s is one", root, ErrNoSpool, below)
		}
	}
	return false, fmt.Errorf("%s is %w: no job has used it; give the directory that the job has as its Spool", root, ErrNoSpool)
}

// Root returns the spool of which a path is a launch's folder, or else the path.
func Root(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		if _, o, ok := parseDir(filepath.Base(abs)); ok && o != (origin{}) {
			return filepath.Dir(abs)
		}
	}
	return path
}

// isRunDir reports whether a job made an entry of root. The first release named its directories
// with a UUID alone, as many other programs do, so what is in one of those decides.
func isRunDir(fsys vfs.FS, root string, e fs.DirEntry) bool {
	run, o, ok := parseDir(e.Name())
	if !ok || o != (origin{}) {
		return ok
	}
	d, _ := (&Spool{fs: fsys, root: root, run: run}).readDir(o)
	all, err := fsys.ReadDir(filepath.Join(root, e.Name()))
	return err == nil && (len(all) == 0 || len(d.files)+len(d.labels)+len(d.floors) > 0)
}

func isLaunchDir(e fs.DirEntry) bool {
	_, o, ok := parseDir(e.Name())
	return ok && o != origin{}
}

// Tenant is all that a spool holds of one run on one store.
type Tenant struct {
	Run      uuid.UUID
	Location string // of the store; empty if it is not known
	Digest   string // of the location; empty for the first release's files
	Items    []Item

	spool *Spool
	dirs  []tenantDir
}

type tenantDir struct {
	directory
	idle bool
}

// Item is a file of a [Tenant].
type Item struct {
	File
	Size     int64
	Modified time.Time
	// Spare says that deleting it costs at most a download.
	Spare bool
}

// IsWhole reports whether the file is a whole shard.
func (f File) IsWhole() bool { return f.kind.isWhole() }

// Inventory returns the tenants of a spool, those that were used longest ago first. It carries on
// past a directory that cannot be read, such as another user's, and returns
// what it could read together with the error.
func Inventory(fsys vfs.FS, root string) (tenants []*Tenant, err error) {
	entries, err := fsys.ReadDir(root)
	for _, e := range entries {
		run, o, ok := parseDir(e.Name())
		if !ok {
			continue
		}
		s := &Spool{fs: fsys, root: root, run: run}
		d, readErr := s.readDir(o)
		if readErr != nil {
			err = errors.Join(err, readErr)
			continue
		}
		location, store := s.readLabel(d), o.store
		if store == "" && location != "" {
			store = digest(location)
		}
		i := slices.IndexFunc(tenants, func(t *Tenant) bool { return t.Run == run && t.Digest == store })
		if i < 0 {
			i, tenants = len(tenants), append(tenants, &Tenant{Run: run, Digest: store, spool: s})
		}
		tenants[i].Location = cmp.Or(tenants[i].Location, location)
		tenants[i].add(d, e)
	}
	slices.SortStableFunc(tenants, func(a, b *Tenant) int { return a.Modified().Compare(b.Modified()) })
	return tenants, err
}

func (t *Tenant) add(listed directory, entry fs.DirEntry) {
	info, err := entry.Info()
	d := tenantDir{listed, err == nil && time.Since(info.ModTime()) > idleAfter}
	t.dirs = append(t.dirs, d)
	for i, f := range d.files {
		if info, err := d.entries[i].Info(); err == nil { // Or else it has just gone.
			t.Items = append(t.Items, Item{f, info.Size(), info.ModTime(), d.isSpare(f, info.ModTime())})
		}
	}
}

// Modified returns when any of the tenant's files was last written.
func (t *Tenant) Modified() (last time.Time) {
	for _, item := range t.Items {
		if item.Modified.After(last) {
			last = item.Modified
		}
	}
	return last
}

// Step reads the training step of a whole shard.
func (t *Tenant) Step(f File) (int64, error) {
	sh, err := t.spool.OpenShard(f)
	if err != nil {
		return 0, err
	}
	defer sh.Close()
	return sh.Step, nil
}
