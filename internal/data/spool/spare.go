package spool

// A file is spare if deleting it can cost no save. Only a catalog can say that of a shard, and
// another run's job or an operator has none. So whoever does know puts a mark beside the shard.
//
// The floor that a directory records would not be enough. A rank that is behind may upload the
// file named 1-2 as save 1-5, long after the floor has passed 1-2: see renumber.go in package ledger.

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// idleAfter is how long a file that is being written, or an empty directory, must have been
// left alone before it is taken to be abandoned.
const idleAfter = time.Hour

// isSpare reports whether the spool alone shows that a file is spare.
func (d tenantDir) isSpare(f File, modified time.Time) bool {
	switch {
	case f.kind == cached || f.kind == blank || f.kind == copied && d.settled(f.ID):
		return true
	case f.kind.isWhole():
		return slices.Contains(d.spares, f)
	}
	// A save may reuse an old file, which keeps its time until the first write. Renaming it
	// changes the directory's.
	return d.idle && time.Since(modified) > idleAfter
}

// setSpare makes or removes a file's mark. A mark that is lost only keeps the file for longer.
func (s *Spool) setSpare(f File, in directory, spare bool) error {
	switch marked := slices.Contains(in.spares, f); {
	case spare && !marked:
		if err := s.fs.Mkdir(s.sparePath(f)); !errors.Is(err, fs.ErrExist) {
			return unlessMissing(err)
		}
	case marked && !spare:
		return unlessMissing(s.fs.Remove(s.sparePath(f)))
	}
	return nil
}

// MarkSettled marks as spare the shards that this store's launches have left here, and that the
// catalog has settled. It is for a command, since a job marks its own as it sweeps.
func (s *Spool) MarkSettled(cat *catalog.Catalog) error {
	dirs, err := s.list(everywhere)
	for _, d := range dirs {
		isCurrent := d.store == s.store && d.launch == cat.Launch.Token && !d.passed(cat.Floor)
		for _, f := range d.files {
			if f.kind.isWhole() && cat.Settled(f.ID) && (isCurrent || s.inherits(f, d, cat, cat.Generation)) {
				err = errors.Join(err, s.setSpare(f, d, true))
			}
		}
	}
	return err
}
