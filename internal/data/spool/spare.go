package spool

// Only a catalog can say whether a shard is still needed, and another run's job or an operator
// has none. So whoever does know marks the shard as spare. A floor would not be enough, because a
// rank that is behind may upload a file under a higher id than the one in its name.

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

// isSpare reports whether the spool alone shows that deleting a file can cost no save.
func (d directory) isSpare(f File, modified time.Time) bool {
	switch {
	case f.kind == cached || f.kind == copied && d.settled(f.ID):
		return true
	case f.kind.isWhole():
		return slices.Contains(d.spares, f)
	}
	return time.Since(modified) > idleAfter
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
