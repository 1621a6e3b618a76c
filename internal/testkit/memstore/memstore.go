// Package memstore holds the test doubles of [tier.Store]: a store in memory,
// and a wrapper that injects faults into any store. Neither does I/O or starts
// a goroutine, so both work inside testing/synctest.
//
// A test typically shares one [Store] among its ranks, and gives each its own view
// through [Intercept]. The view's [Hook] can fail a request, lose its reply, or let it
// land late.
package memstore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/tier"
)

// Store is a [tier.Store], [tier.Classer], [tier.Composer] and [tier.Clock] in memory.
// As in a flat blob container, a directory exists while something is below it.
// Listings are sorted, so that seeded tests repeat.
type Store struct {
	mu          sync.Mutex
	location    string
	objects     map[string]*object
	dirs        map[string]map[string]struct{} // children; a slash ends a directory's name
	writes      int
	trackAccess bool
	rehydration time.Duration
	skew        time.Duration
}

type object struct {
	data       []byte // never changed in place
	version    tier.Version
	modified   time.Time
	accessed   time.Time
	class      tier.Class
	rehydrated time.Time // until then, the object is still leaving the archive
}

// New returns an empty store.
func New() *Store {
	return &Store{location: "memory", objects: map[string]*object{}, dirs: map[string]map[string]struct{}{}}
}

func check(ctx context.Context, name string) error {
	if err := tier.CheckName(name); err != nil {
		return err
	}
	return ctx.Err()
}

// gather copies and releases parts.
func gather(ctx context.Context, parts iter.Seq2[tier.Part, error]) ([]byte, error) {
	var data []byte
	for part, err := range parts {
		data = append(data, part.Data...)
		part.Release()
		if err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			break
		}
	}
	return data, ctx.Err()
}

// Create implements [tier.Store].
func (s *Store) Create(ctx context.Context, name string, parts iter.Seq2[tier.Part, error]) error {
	if err := check(ctx, name); err != nil {
		return err
	}
	data, err := gather(ctx, parts)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[name] != nil {
		return fmt.Errorf("create %s: %w", name, tier.ErrExists)
	}
	s.put(name, data)
	return nil
}

// Read implements [tier.Store].
func (s *Store) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	data, err := s.read(ctx, name, off, n)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (s *Store) read(ctx context.Context, name string, off, n int64) ([]byte, error) {
	if err := check(ctx, name); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.objects[name]
	switch {
	case off < 0:
		return nil, fmt.Errorf("read %s: negative offset %d", name, off)
	case o == nil:
		return nil, fmt.Errorf("read %s: %w", name, tier.ErrNotFound)
	case o.class == tier.Archive || o.rehydrating():
		return nil, fmt.Errorf("read %s: %w", name, tier.ErrArchived)
	}
	o.accessed = time.Now()
	data := o.data[min(off, int64(len(o.data))):]
	if n >= 0 && n < int64(len(data)) {
		data = data[:n]
	}
	return data, nil
}

// List implements [tier.Store]. It yields records too.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return listing(func() ([]tier.Info, error) { return s.list(ctx, dir) })
}

// listing yields what fetch returns, and then its error.
func listing(fetch func() ([]tier.Info, error)) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		infos, err := fetch()
		for _, info := range infos {
			if !yield(info, nil) {
				return
			}
		}
		if err != nil {
			yield(tier.Info{}, err)
		}
	}
}

func (s *Store) list(ctx context.Context, dir string) ([]tier.Info, error) {
	if dir != "" {
		if err := tier.CheckName(dir); err != nil {
			return nil, err
		}
		dir += "/"
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	infos := make([]tier.Info, 0, len(s.dirs[dir]))
	for _, child := range slices.Sorted(maps.Keys(s.dirs[dir])) {
		if name, isDir := strings.CutSuffix(child, "/"); isDir {
			infos = append(infos, tier.Info{Name: name, Dir: true})
			continue
		}
		o := s.objects[dir+child]
		info := tier.Info{Name: child, Size: int64(len(o.data)), Modified: o.modified, Class: o.class}
		if o.rehydrating() {
			info.Class, info.Rehydrating = tier.Archive, true
		}
		if s.trackAccess {
			info.Accessed = o.accessed
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// Remove implements [tier.Store].
func (s *Store) Remove(ctx context.Context, names ...string) error {
	return forEach(names, func(name string) error {
		if err := check(ctx, name); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.objects, name)
		for name != "" {
			dir, child := split(name)
			delete(s.dirs[dir], child)
			if len(s.dirs[dir]) > 0 {
				break
			}
			delete(s.dirs, dir)
			name = dir
		}
		return nil
	})
}

// Load implements [tier.Store].
func (s *Store) Load(ctx context.Context, name string, have tier.Version) ([]byte, tier.Version, error) {
	if err := check(ctx, name); err != nil {
		return nil, "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.objects[name]
	switch {
	case o == nil:
		return nil, "", fmt.Errorf("load %s: %w", name, tier.ErrNotFound)
	case o.version == have:
		return nil, have, nil
	}
	return append([]byte{}, o.data...), o.version, nil
}

// Swap implements [tier.Store].
func (s *Store) Swap(ctx context.Context, name string, old tier.Version, data []byte) (tier.Version, error) {
	if err := check(ctx, name); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var current tier.Version
	if o := s.objects[name]; o != nil {
		current = o.version
	}
	if current != old {
		return "", fmt.Errorf("swap %s: %w", name, tier.ErrConflict)
	}
	return s.put(name, bytes.Clone(data)), nil
}

// String implements [tier.Store].
func (s *Store) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.location
}

// Close implements [tier.Store].
func (*Store) Close() error { return nil }

// put stores data without copying it. The caller holds s.mu.
func (s *Store) put(name string, data []byte) tier.Version {
	s.writes++
	version, now := tier.Version(strconv.Itoa(s.writes)), time.Now()
	s.objects[name] = &object{data: data, version: version, modified: now.Add(s.skew), accessed: now, class: tier.Hot}
	for name != "" {
		dir, child := split(name)
		if s.dirs[dir] == nil {
			s.dirs[dir] = map[string]struct{}{}
		}
		s.dirs[dir][child] = struct{}{}
		name = dir
	}
	return version
}

// split is like path.Split, but leaves a final slash with the last element.
func split(name string) (dir, child string) {
	dir, _ = path.Split(strings.TrimSuffix(name, "/"))
	return dir, name[len(dir):]
}
