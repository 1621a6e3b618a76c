package spool

import (
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Leftovers returns the whole shards that the catalog's pending launches left here. Some may be
// of saves that are settled. It returns none of a job that has left the catalog behind, as a copy.
func (s *Spool) Leftovers(cat *catalog.Catalog) ([]File, error) {
	var files []File
	for _, job := range cat.PendingLaunches() {
		if job.Tool {
			continue
		}
		dirs, err := s.list(func(o origin) bool { return s.mayBeFrom(o, cat.TermOf(job.Generation)) })
		if err != nil {
			return nil, err
		}
		for _, d := range dirs {
			for _, f := range d.files {
				if f.kind.isWhole() && f.ID.Generation == job.Generation && !d.passed(job.Floor) {
					files = append(files, f)
				}
			}
		}
	}
	return files, nil
}

// KnowsLastLaunch reports whether the catalog's last pending launch used this spool, and has not
// left the catalog behind. It may have saved nothing.
func (s *Spool) KnowsLastLaunch(cat *catalog.Catalog) bool {
	launches := cat.PendingLaunches()
	if len(launches) == 0 {
		return false
	}
	last := launches[len(launches)-1]
	dirs, _ := s.list(func(o origin) bool { return o != origin{} && o.launch == last.Token }) // Leftovers reports a failure.
	return slices.ContainsFunc(dirs, func(d directory) bool { return !d.passed(last.Floor) })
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
