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

// Find returns the spools that an operator means by a directory: itself if it is one, and any that
// are directly in it, as when each rank has its own. It gives [ErrNoSpool] if there are none,
// unless the directory is empty, as a spool is that has not been used or has been cleaned.
func Find(fsys vfs.FS, dir string) (roots []string, err error) {
	entries, err := fsys.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the spool: %w", err)
	}
	if parent := Root(dir); parent != dir {
		return nil, fmt.Errorf("%s is %w, but one run's folder in the spool %s", dir, ErrNoSpool, parent)
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") || e.Name() == "lost+found" })
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return isRunDir(fsys, dir, e) }) {
		roots = append(roots, dir)
	}
	for _, e := range entries {
		below := filepath.Join(dir, e.Name())
		if inner, _ := fsys.ReadDir(below); slices.ContainsFunc(inner, isLaunchDir) {
			roots = append(roots, below)
		}
	}
	if len(roots) == 0 && len(entries) > 0 {
		return nil, fmt.Errorf("%s is %w: no job has used it; give the directory that the job has as its Spool", dir, ErrNoSpool)
	}
	return roots, nil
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

// Tenant is all that some spools hold of one run on one store.
type Tenant struct {
	Run      uuid.UUID
	Location string // of the store; empty if it is not known
	Digest   string // of the location; empty for the first release's files
	Items    []Item

	dirs []tenantDir
}

type tenantDir struct {
	directory
	spool *Spool
	idle  bool
}

// Item is a file of a [Tenant].
type Item struct {
	File
	Size     int64
	Modified time.Time
	// Spare says that deleting it costs at most a download.
	Spare bool

	spool *Spool
}

// IsWhole reports whether the file is a whole shard.
func (f File) IsWhole() bool { return f.kind.isWhole() }

// Inventory returns the tenants of some spools, those that were used longest ago first. It carries
// on past a directory that cannot be read, such as another user's, and returns what it could read
// together with the error.
func Inventory(fsys vfs.FS, roots ...string) (tenants []*Tenant, err error) {
	for _, root := range roots {
		var readErr error
		tenants, readErr = addTenants(tenants, fsys, root)
		err = errors.Join(err, readErr)
	}
	slices.SortStableFunc(tenants, func(a, b *Tenant) int { return a.Modified().Compare(b.Modified()) })
	return tenants, err
}

func addTenants(tenants []*Tenant, fsys vfs.FS, root string) ([]*Tenant, error) {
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
			i, tenants = len(tenants), append(tenants, &Tenant{Run: run, Digest: store})
		}
		tenants[i].Location = cmp.Or(tenants[i].Location, location)
		tenants[i].add(s, d, e)
	}
	return tenants, err
}

func (t *Tenant) add(s *Spool, listed directory, entry fs.DirEntry) {
	info, err := entry.Info()
	d := tenantDir{listed, s, err == nil && time.Since(info.ModTime()) > idleAfter}
	t.dirs = append(t.dirs, d)
	for i, f := range d.files {
		if info, err := d.entries[i].Info(); err == nil { // Or else it has just gone.
			t.Items = append(t.Items, Item{f, info.Size(), info.ModTime(), d.isSpare(f, info.ModTime()), s})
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
func (i Item) Step() (int64, error) {
	sh, err := i.spool.OpenShard(i.File)
	if err != nil {
		return 0, err
	}
	defer sh.Close()
	return sh.Step, nil
}
