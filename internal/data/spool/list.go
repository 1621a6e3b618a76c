package spool

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/format"
)

// origins returns the origin of each of the run's directories.
func (s *Spool) origins() ([]origin, error) {
	entries, err := s.fs.ReadDir(s.root)
	var origins []origin
	for _, e := range entries {
		if run, o, ok := parseDir(e.Name()); ok && run == s.run {
			origins = append(origins, o)
		}
	}
	return origins, unlessMissing(err)
}

// directory is a listing of one directory, without the names that are not Cairn's.
type directory struct {
	origin
	files   []File
	entries []fs.DirEntry // one for each file
	spares  []File        // the files that have a mark; some may have gone
	labels  []string
	floors  []format.ID // see [Owner.NoteFloor]; there is seldom more than one
}

// settled reports whether the directory's launch has seen a save settle.
func (d directory) settled(id format.ID) bool {
	return slices.ContainsFunc(d.floors, func(floor format.ID) bool { return !id.After(floor) })
}

// passed reports whether the directory's launch has seen its floor rise above the given one.
// If a catalog says that the launch ended at that floor, the catalog is a copy that was made
// while the launch ran, and what the launch went on to save belongs to the original.
func (d directory) passed(floor format.ID) bool {
	return slices.ContainsFunc(d.floors, func(seen format.ID) bool { return seen.After(floor) })
}

func (s *Spool) readDir(o origin) (directory, error) {
	entries, err := s.fs.ReadDir(s.dirPath(o))
	d := directory{origin: o}
	for _, e := range entries {
		if floor, ok := parseFloor(e.Name()); ok {
			d.floors = append(d.floors, floor)
		} else if isLabel(e.Name()) {
			d.labels = append(d.labels, e.Name())
		} else if f, ok := parseFile(strings.TrimSuffix(e.Name(), spareSuffix)); ok {
			f.origin = o
			if strings.HasSuffix(e.Name(), spareSuffix) {
				d.spares = append(d.spares, f)
			} else if !e.IsDir() {
				d.files, d.entries = append(d.files, f), append(d.entries, e)
			}
		}
	}
	return d, unlessMissing(err)
}

// list reads the directories that are wanted. It carries on past a failure, and returns what
// it could read together with the error.
func (s *Spool) list(wanted func(origin) bool) ([]directory, error) {
	origins, err := s.origins()
	var dirs []directory
	for _, o := range origins {
		if wanted(o) {
			d, readErr := s.readDir(o)
			dirs = append(dirs, d)
			err = errors.Join(err, readErr)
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

// Shards returns the whole shards of an id, whichever launch wrote them. One of them may stand
// in for a stored shard only if the two have the same [format.Footer.Content].
func (s *Spool) Shards(id format.ID) ([]File, error) {
	dirs, err := s.list(everywhere)
	var files []File
	for _, d := range dirs {
		files = append(files, d.shards(id)...)
	}
	return files, err
}

// FindShard opens a file of the shard that has the given content. If there is none, the error
// matches [fs.ErrNotExist].
func (s *Spool) FindShard(id format.ID, rank int, content format.Sum) (*Shard, error) {
	files, err := s.Shards(id)
	for _, f := range files {
		if f.Rank != rank {
			continue
		}
		sh, openErr := s.OpenShard(f)
		if openErr != nil {
			err = errors.Join(err, openErr)
			continue
		}
		if sh.Content == content {
			return sh, nil
		}
		sh.Close()
	}
	return nil, cmp.Or(err, fs.ErrNotExist)
}

func (d directory) shards(id format.ID) []File {
	return slices.DeleteFunc(slices.Clone(d.files), func(f File) bool { return f.ID != id || !f.kind.isWhole() })
}
