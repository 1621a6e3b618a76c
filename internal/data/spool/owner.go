package spool

import (
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Owner is one rank's use of a spool during one generation. It writes the rank's shards,
// knows which are there, and deletes what nobody needs. It is safe for concurrent use.
type Owner struct {
	*Spool
	term catalog.Term
	rank int
	own  origin // of the files that it writes

	mu    sync.Mutex
	files []File // its shards and its copies, oldest first

	blankTurn chan struct{} // see [Owner.withBlank]
	hasBlank  bool          // guarded by that; somebody may have deleted the file since

	floor       atomic.Pointer[format.ID] // the last that it has noted
	stopCopying atomic.Pointer[func()]    // set while WriteCopy runs
}

// Own returns the owner for a rank of a generation that has just begun to run. It
// takes over the rank's shard of the latest checkpoint, if an earlier job left it.
func (s *Spool) Own(cat *catalog.Catalog, rank int) *Owner {
	o := &Owner{Spool: s, term: cat.Term(), rank: rank, own: origin{cat.Launch.Token, s.store}, blankTurn: make(chan struct{}, 1)}
	latest := cat.Latest()
	if latest == nil {
		return o
	}
	dirs, _ := s.list(everywhere) // a shard that is missed is swept after the next commit
	for _, d := range dirs {
		for _, f := range d.shards(latest.ID) {
			if f.Rank == rank && f.kind == whole && o.inherits(f, d, cat, cat.Generation) {
				o.files = append(o.files, f)
			}
		}
	}
	return o
}

// File names this rank's shard of a save of its own launch.
func (o *Owner) File(id format.ID) File { return File{id, o.rank, whole, o.own} }

// Files returns the shards that count against this rank's budget, oldest first.
func (o *Owner) Files() []File { return o.filesOf(whole) }

func (o *Owner) filesOf(k kind) []File {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.files), func(f File) bool { return f.kind != k })
}

func (o *Owner) add(f File) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.files = append(o.files, f)
}

func (o *Owner) forget(f File) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.files = slices.DeleteFunc(o.files, func(known File) bool { return known == f })
}

// remove deletes a file, if it is there. Other ranks may be deleting it too.
func (o *Owner) remove(f File) error {
	err := unlessMissing(o.fs.Remove(o.path(f)))
	if err == nil {
		o.forget(f)
	}
	return err
}

// makeDir makes the launch's directory, durably. That costs a sync of every parent, so it is
// left out if this rank has written a shard there and the directory still exists.
func (o *Owner) makeDir() error {
	if slices.ContainsFunc(o.Files(), func(f File) bool { return f.origin == o.own }) {
		if _, err := o.fs.ReadDir(o.dirPath(o.own)); err == nil {
			return nil
		}
	}
	if err := vfs.MkdirAll(o.fs, o.dirPath(o.own)); err != nil {
		return err
	}
	o.label(o.own)
	if floor := o.floor.Load(); floor != nil { // The directory may have been cleaned away, with its mark.
		_ = o.fs.Mkdir(o.floorPath(o.own, *floor)) // It is nearly always there.
	}
	return nil
}

// NoteFloor durably records that the launch has seen its catalog reach a floor, and then
// removes the marks of lower ones. By the mark, a later job can tell that its own catalog is
// an older copy, and that the saves here are not its to salvage.
func (o *Owner) NoteFloor(floor format.ID) error {
	if err := o.makeDir(); err != nil {
		return err
	}
	if err := o.fs.Mkdir(o.floorPath(o.own, floor)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := o.fs.SyncDir(o.dirPath(o.own)); err != nil {
		return err
	}
	o.floor.Store(&floor)
	d, err := o.readDir(o.own)
	for _, lower := range d.floors {
		if floor.After(lower) {
			err = errors.Join(err, unlessMissing(o.fs.Remove(o.floorPath(o.own, lower))))
		}
	}
	return err
}
