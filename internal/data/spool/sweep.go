package spool

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Hold is the reason why a file stays in the spool.
type Hold uint8

// The holds, weakest first.
const (
	Useless  Hold = iota // nothing needs it
	Reusable             // it is kept only so that a later save can overwrite it
	Cached               // losing it costs at most a download, or a save's protection
	Needed               // it may be the only copy of a save, or it is for another rank to decide
)

// View is what a rank knows of its saves at one moment.
type View struct {
	Catalog *catalog.Catalog // the newest that the rank has read, of its own lineage
	Waiting []format.ID      // the ids of its files that may yet be uploaded
}

func (v View) isLatest(id format.ID) bool {
	latest := v.Catalog.Latest()
	return latest != nil && latest.ID == id
}

// Hold says why one of [Owner.Files] or [Owner.Copies] stays.
func (o *Owner) Hold(f File, v View) Hold {
	switch {
	case f.kind == whole && slices.Contains(v.Waiting, f.ID):
		return Needed
	case v.isLatest(f.ID) || f.kind == copied && v.Catalog.Pending(f.ID):
		return Cached
	}
	return Reusable
}

// follows reports whether the catalog's launch of a generation is a successor of a directory's: on
// the same store, with that launch in its lineage, and not by way of a copy that the launch left behind.
func (s *Spool) follows(d directory, cat *catalog.Catalog, generation int64) bool {
	return d.store == s.store && slices.ContainsFunc(cat.Ancestors, func(a catalog.Ancestor) bool {
		return a.Token == d.launch && a.Generation < generation && !d.passed(a.Floor)
	})
}

// inherits reports whether a file of an earlier launch is for that of a generation to delete.
//
// The first release did not record which store a file was for. Such a file is taken to be
// this store's, unless the store already had a signed term by the file's generation.
func (s *Spool) inherits(f File, in directory, cat *catalog.Catalog, generation int64) bool {
	if f.origin != (origin{}) {
		return s.follows(in, cat, generation)
	}
	return !slices.ContainsFunc(cat.Lineage(), func(t catalog.Term) bool { return t.Signed() && t.Generation <= f.ID.Generation })
}

// holdOfAny says why a file of the run stays, whoever wrote it.
func (o *Owner) holdOfAny(f File, in directory, v View) Hold {
	switch {
	case f.kind == blank && !o.follows(in, v.Catalog, o.term.Generation):
		return Reusable
	case f.origin == o.own:
		if slices.Contains(o.filesOf(f.kind), f) {
			return o.Hold(f, v)
		}
		if f.kind == copied {
			return Cached
		}
		return Needed // it is another rank's, or is still being written
	case f.kind == cached:
		if !v.Catalog.Settled(f.ID) || v.isLatest(f.ID) {
			return Cached
		}
		return Useless
	case o.inherits(f, in, v.Catalog, o.term.Generation):
		return holdOfInherited(f, v)
	case f.store == o.store && v.Catalog.TooOldToKnow(f.ID.Generation):
		return Cached // it is most likely this store's, on a node that was long out of use
	case !in.settled(f.ID):
		return Needed // another copy of the run may yet salvage it
	case f.store == o.store && f.ID.Generation <= o.term.Generation && !v.isLatest(f.ID):
		return Useless // it is of the lineage that this store had before it was reset
	}
	return Cached
}

// holdOfInherited says why a file of one of this job's predecessors stays.
func holdOfInherited(f File, v View) Hold {
	switch {
	case !f.kind.isWhole():
		return Useless
	case v.Catalog.Pending(f.ID):
		return Needed // this job is salvaging it in the background
	case v.isLatest(f.ID):
		return Cached
	}
	return Useless
}

// Sweep deletes the run's files whose hold is no stronger than the given one, and reports
// whether it deleted any. Of the shards that stay, it marks those that are spare. It carries on
// past a failure. Unless the hold is Useless, it must not run during a Write.
func (o *Owner) Sweep(v View, hold Hold) (bool, error) {
	freed := false
	if hold >= Cached {
		freed = o.interruptCopy()
	}
	dirs, err := o.list(everywhere)
	for _, d := range dirs {
		var left []File
		for _, f := range d.files {
			if held := o.holdOfAny(f, d, v); held > hold {
				left = append(left, f)
				o.markIfSpare(f, d, v, held)
			} else if removeErr := o.remove(f); removeErr != nil {
				err = errors.Join(err, removeErr)
			} else {
				freed = true
			}
		}
		d.files = left
		o.removeStaleMarks(d)
		if len(left) == 0 && o.follows(d, v.Catalog, o.term.Generation) {
			o.removeDir(d)
		}
	}
	return freed, err
}

// markIfSpare leaves the shards of other ranks and of other copies of the run to their own jobs.
func (o *Owner) markIfSpare(f File, in directory, v View, held Hold) {
	if f.kind.isWhole() && (f == o.File(f.ID) || o.inherits(f, in, v.Catalog, o.term.Generation)) {
		_ = o.setSpare(f, in, held < Needed && v.Catalog.Settled(f.ID)) // The next sweep tries again.
	}
}

// removeStaleMarks deletes the marks of spare files that have gone.
func (s *Spool) removeStaleMarks(d directory) {
	for _, f := range d.spares {
		if !slices.Contains(d.files, f) {
			_ = s.setSpare(f, d, false) // One that stays does no harm.
		}
	}
}

// removeDir deletes a directory that has no shards, with its floor and its label. If anything
// else is in it, the removal fails and the directory stays, which does no harm.
func (s *Spool) removeDir(d directory) {
	for _, floor := range d.floors {
		_ = s.fs.Remove(s.floorPath(d.origin, floor))
	}
	for _, label := range d.labels {
		_ = s.fs.Remove(filepath.Join(s.dirPath(d.origin), label))
	}
	_ = s.fs.Remove(s.dirPath(d.origin))
}
