package dirstore

import "github.com/cairnckpt/cairn/tier"

// AsFiles returns a view of the store as a file tool sees it, in which each name is that of a
// file. A record is then a directory of objects. Listings have every name that does not start
// with a dot, and do not follow symbolic links.
func (s *Store) AsFiles() tier.Store {
	view := New(s.fs, s.root)
	view.asFiles = true
	return view
}
