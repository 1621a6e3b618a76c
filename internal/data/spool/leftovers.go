package spool

import (
	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Leftovers returns the whole shards that the catalog's last running launch left here. Some
// may be of saves that are settled. It returns none if the catalog is a copy that the launch
// has left behind.
func (s *Spool) Leftovers(cat *catalog.Catalog) ([]File, error) {
	last := cat.LastRunning()
	dirs, err := s.list(func(o origin) bool { return s.mayBeFrom(o, last) })
	var files []File
	for _, d := range dirs {
		if d.passed(cat.LastRunningFloor()) {
			continue
		}
		for _, f := range d.files {
			if f.kind == whole && f.ID.Generation == last.Generation {
				files = append(files, f)
			}
		}
	}
	return files, err
}

// mayBeFrom reports whether a term may have written its shards to the directory of an origin.
func (s *Spool) mayBeFrom(o origin, t catalog.Term) bool {
	switch {
	case t.Signed():
		// Any store will do, since this one may have been moved.
		return o.launch == t.Token
	case t.Token == uuid.Nil:
		// The first release has rewritten the catalog and dropped the term's token, so the
		// term may be of either release.
		return o == origin{} || o.store == s.store
	}
	return o == origin{} // the term is the first release's
}
