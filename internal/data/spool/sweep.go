package spool

import (
	"errors"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Hold is the reason why a file stays in the spool.
type Hold uint8

// The holds, weakest first.
const (
	Useless  Hold = iota // nothing needs it
	Reusable             // it is this rank's, and is kept only so that a later save can overwrite it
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

// follows reports whether this job is a successor of a directory's launch: on the same store,
// with that launch in its lineage, and not by way of a copy that the launch left behind.
func (o *Owner) follows(d directory, cat *catalog.Catalog) bool {
	return d.store == o.store && slices.ContainsFunc(cat.Ancestors, func(a catalog.Ancestor) bool {
		return a.Token == d.launch && a.Generation < o.term.Generation && !d.passed(a.Floor)
	})
}

// inherits reports whether a file of an earlier launch is this job's to delete.
//
// The first release did not record which store a file was for. Such a file is taken to be
// this store's, unless the store already had a signed term by the file's generation.
func (o *Owner) inherits(f File, in directory, cat *catalog.Catalog) bool {
	if f.origin != (origin{}) {
		return o.follows(in, cat)
	}
	return !slices.ContainsFunc(cat.Lineage(), func(t catalog.Term) bool { return t.Signed() && t.Generation <= f.ID.Generation })
}

// holdOfAny says why a file of the run stays, whoever wrote it.
func (o *Owner) holdOfAny(f File, in directory, v View) Hold {
	switch {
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
	case o.inherits(f, in, v.Catalog):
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
// whether it deleted any. It carries on past a failure. Unless the hold is Useless, it must
// not run during a Write.
func (o *Owner) Sweep(v View, hold Hold) (bool, error) {
	freed := false
	if hold >= Cached {
		freed = o.interruptCopy()
	}
	dirs, err := o.list(everywhere)
	for _, d := range dirs {
		left := len(d.files)
		for _, f := range d.files {
			if o.holdOfAny(f, d, v) > hold {
				continue
			}
			left--
			if removeErr := o.remove(f); removeErr != nil {
				err = errors.Join(err, removeErr)
			} else {
				freed = true
			}
		}
		if left == 0 && o.follows(d, v.Catalog) {
			o.removeDir(d)
		}
	}
	return freed, err
}

// removeDir deletes a directory that has no shards, with its marks. If anything else is in
// it, the removal fails and the directory stays, which does no harm.
func (o *Owner) removeDir(d directory) {
	for _, floor := range d.floors {
		_ = o.fs.Remove(o.floorPath(d.origin, floor))
	}
	_ = o.fs.Remove(o.dirPath(d.origin))
}
