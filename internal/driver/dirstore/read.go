package dirstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/tier"
)

// Read implements [tier.Store].
func (s *Store) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	path, err := s.begin(ctx, name)
	if err != nil {
		return nil, err
	}
	if off < 0 {
		return nil, fmt.Errorf("read %q: negative offset %d", name, off)
	}
	file, err := lookup(s, path, func(path string) (vfs.File, error) { return s.fs.Open(path, vfs.Uncached) })
	if err != nil {
		return nil, wrapError("read", name, err)
	}
	if err := s.syncName(path, file); err != nil && !isGone(err) {
		return nil, wrapError("read", name, errors.Join(err, file.Close()))
	}
	if n < 0 {
		n = math.MaxInt64
	}
	return &reader{file, ctx, name, io.NewSectionReader(file, off, n)}, nil
}

// syncName makes durable the name of a file that a reader has opened. A restore reads one shard in
// thousands of ranges, and on some file systems each sync is a request to the metadata server. So
// it is done once for each file.
func (s *Store) syncName(path string, file vfs.File) error {
	name := fileName{path, file.ID()}
	if s.synced.has(name) {
		return nil
	}
	err := s.syncSeen(filepath.Dir(path))
	if err == nil && name.file != nil {
		s.synced.add(name)
	}
	return err
}

// fileName is a path while it leads to one file.
type fileName struct {
	path string
	file any
}

// recentNames is a set that forgets everything when it gets large.
type recentNames struct {
	mu    sync.Mutex
	names map[fileName]bool
}

func (r *recentNames) has(name fileName) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.names[name]
}

func (r *recentNames) add(name fileName) {
	const most = 4096
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.names == nil || len(r.names) == most {
		r.names = map[fileName]bool{}
	}
	r.names[name] = true
}

type reader struct {
	io.Closer
	ctx     context.Context
	name    string
	section *io.SectionReader
}

func (r *reader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.section.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		return n, io.EOF
	case errors.Is(err, syscall.EISDIR):
		err = tier.ErrNotFound
	}
	return n, wrapError("read", r.name, err)
}

// List implements [tier.Store]. It yields empty directories, and records with a
// size of zero.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		err := s.list(ctx, dir, func(info tier.Info) bool { return yield(info, nil) })
		if err != nil && !errors.Is(err, tier.ErrNotFound) {
			yield(tier.Info{}, wrapError("list", dir, err))
		}
	}
}

func (s *Store) list(ctx context.Context, dir string, yield func(tier.Info) bool) error {
	path, err := s.root, ctx.Err()
	if dir != "" {
		path, err = s.begin(ctx, dir)
	}
	if err != nil {
		return err
	}
	entries, err := lookup(s, path, s.fs.ReadDir)
	if err != nil || len(entries) == 0 {
		return err
	}
	if err := s.syncSeen(path); err != nil && !isGone(err) {
		return err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		name, isRecord := s.parseEntry(entry.Name())
		if name == "" {
			continue
		}
		info, err := s.describe(path, entry, isRecord)
		if isGone(err) {
			continue
		}
		if err != nil {
			return err
		}
		info.Name = name
		if !yield(info) {
			break
		}
	}
	return nil
}

func (s *Store) describe(dir string, entry fs.DirEntry, isRecord bool) (tier.Info, error) {
	if entry.IsDir() && !isRecord {
		return tier.Info{Dir: true}, nil
	}
	stat, err := entry.Info()
	if err != nil {
		return tier.Info{}, err
	}
	info := tier.Info{Modified: stat.ModTime()}
	if isRecord {
		return info, nil
	}
	if stat.Mode()&fs.ModeSymlink == 0 || s.asFiles {
		info.Size = stat.Size()
		return info, nil
	}

	// The other calls follow symbolic links, so this one must agree.
	path := filepath.Join(dir, entry.Name())
	if _, err := s.fs.ReadDir(path); err == nil {
		return tier.Info{Dir: true}, nil
	}
	file, err := s.fs.Open(path, 0)
	if err != nil {
		return info, err
	}
	info.Size, err = file.Size()
	return info, errors.Join(err, file.Close())
}
