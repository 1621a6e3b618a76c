package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// ErrUnreadable marks a failure to read the spool, as against one to write the
// store. Whether it is final depends on the error beside it.
var ErrUnreadable = errors.New("the save cannot be read from the spool")

// origin says who wrote a directory's files. It is zero for the run's own
// directory, which has downloads and the first release's shards.
type origin struct {
	launch uuid.UUID
	store  string
}

// kind is the state of a file, and the end of its name.
type kind string

const (
	whole   kind = "shard"
	writing kind = "tmp"
	cached  kind = "cache"
)

// File names a file in the spool.
type File struct {
	ID   format.ID
	Rank int
	kind kind
	origin
}

const floorPrefix = "floor-"

func (s *Spool) dirPath(o origin) string {
	if o == (origin{}) {
		return filepath.Join(s.root, s.run.String())
	}
	return filepath.Join(s.root, fmt.Sprintf("%s.%x.%s", s.run, o.launch[:], o.store))
}

func (s *Spool) path(f File) string {
	return filepath.Join(s.dirPath(f.origin), fmt.Sprintf("%s.rank-%d.%s", f.ID, f.Rank, f.kind))
}

func parseFile(name string) (File, bool) {
	id, rest, _ := strings.Cut(name, ".rank-")
	rank, suffix, _ := strings.Cut(rest, ".")
	parsed, okID := format.ParseID(id)
	n, okRank := format.ParseNumber(rank)
	f := File{ID: parsed, Rank: int(n), kind: kind(suffix)}
	return f, okID && okRank && (f.kind == whole || f.kind == writing || f.kind == cached)
}

// origins returns those of the run's directories.
func (s *Spool) origins() ([]origin, error) {
	entries, err := s.fs.ReadDir(s.root)
	var origins []origin
	for _, e := range entries {
		var o origin
		if parts := strings.Split(e.Name(), "."); len(parts) == 3 {
			o.launch, _ = uuid.Parse(parts[1]) // a name that is not Cairn's fails the next check
			o.store = parts[2]
		}
		if s.dirPath(o) == filepath.Join(s.root, e.Name()) {
			origins = append(origins, o)
		}
	}
	return origins, unlessMissing(err)
}

// directory is a listing of one directory, without the names that are not Cairn's.
type directory struct {
	origin
	files  []File
	floors []format.ID
}

// settled reports whether the launch that wrote a save has seen it settle.
func (d directory) settled(id format.ID) bool {
	return slices.ContainsFunc(d.floors, func(floor format.ID) bool { return !id.After(floor) })
}

// passed reports whether the launch has seen its floor rise above the given one.
// A catalog in which it ended there is a copy, and what the launch went on to save
// belongs to the original.
func (d directory) passed(floor format.ID) bool {
	return slices.ContainsFunc(d.floors, func(seen format.ID) bool { return seen.After(floor) })
}

func (s *Spool) readDir(o origin) (directory, error) {
	entries, err := s.fs.ReadDir(s.dirPath(o))
	d := directory{origin: o}
	for _, e := range entries {
		name, isFloor := strings.CutPrefix(e.Name(), floorPrefix)
		if floor, ok := format.ParseID(name); ok && isFloor {
			d.floors = append(d.floors, floor)
		} else if f, ok := parseFile(e.Name()); ok && !e.IsDir() {
			f.origin = o
			d.files = append(d.files, f)
		}
	}
	return d, unlessMissing(err)
}

// list reads the directories that are wanted, and carries on past failures.
func (s *Spool) list(wanted func(origin) bool) ([]directory, error) {
	origins, err := s.origins()
	var dirs []directory
	for _, o := range origins {
		if wanted(o) {
			d, readErr := s.readDir(o)
			dirs, err = append(dirs, d), errors.Join(err, readErr)
		}
	}
	return dirs, err
}

func everywhere(origin) bool { return true }

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Shards returns the whole shards of an id, whichever launch wrote them. One may
// stand in for a stored shard only if its content is the same.
func (s *Spool) Shards(id format.ID) ([]File, error) {
	dirs, err := s.list(everywhere)
	var files []File
	for _, d := range dirs {
		files = append(files, d.shards(id)...)
	}
	return files, err
}

func (d directory) shards(id format.ID) []File {
	return slices.DeleteFunc(slices.Clone(d.files), func(f File) bool { return f.ID != id || f.kind != whole })
}

// Leftovers returns the whole shards that the catalog's last running launch left
// here. Some may be of saves that are settled.
func (s *Spool) Leftovers(cat *catalog.Catalog) ([]File, error) {
	saver := cat.LastRunning()
	dirs, err := s.list(func(o origin) bool {
		switch {
		case saver.Signed():
			return o.launch == saver.Launch // on any store, since this one may have been moved
		case saver.Launch == uuid.Nil:
			return o == origin{} || o.store == s.store
		}
		return o == origin{}
	})
	var files []File
	for _, d := range dirs {
		if !d.passed(cat.LastRunningFloor()) {
			files = append(files, slices.DeleteFunc(d.files, func(f File) bool { return f.ID.Generation != saver.Generation || f.kind != whole })...)
		}
	}
	return files, err
}
