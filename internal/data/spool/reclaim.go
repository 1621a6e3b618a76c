package spool

import (
	"errors"
	"math"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// Clean deletes the tenant's spare files, or all its files, and returns how many bytes they had.
// It is safe beside the tenant's job unless all is set, and carries on past a failure.
//
// A directory that is left empty goes too, once it has been idle. Until then a job may be about
// to write there.
func (t *Tenant) Clean(all bool) (freed int64, err error) {
	gone := map[string]bool{}
	for _, item := range t.Items {
		if !item.Spare && !all {
			continue
		}
		path := item.spool.path(item.File)
		if removeErr := unlessMissing(item.spool.fs.Remove(path)); removeErr != nil {
			err = errors.Join(err, removeErr)
			continue
		}
		freed, gone[path] = freed+item.Size, true
	}
	for _, d := range t.dirs {
		d.files = slices.DeleteFunc(slices.Clone(d.files), func(f File) bool { return gone[d.spool.path(f)] })
		d.spool.removeStaleMarks(d.directory)
		if len(d.files) == 0 && (d.idle || all) {
			d.spool.removeDir(d.directory)
		}
	}
	return freed, err
}

// Reclaim makes room on a full disk. It deletes the spare files of other runs, those that were
// used longest ago first, until it has freed the given number of bytes. It reports whether it
// has freed any.
func (s *Spool) Reclaim(bytes int64) bool {
	return reclaim(s.fs, s.root, bytes, func(t *Tenant) bool { return t.Run != s.run })
}

// ReclaimFormerRuns deletes the spare files of the runs that this store held before. Such a run
// has been deleted or moved, so no job is likely to ask for them.
func (s *Spool) ReclaimFormerRuns() {
	reclaim(s.fs, s.root, math.MaxInt64, func(t *Tenant) bool { return t.Run != s.run && t.Digest == s.store })
}

// reclaim passes over what cannot be read or deleted, which is most likely another user's.
func reclaim(fsys vfs.FS, root string, bytes int64, mayGiveWay func(*Tenant) bool) bool {
	tenants, _ := Inventory(fsys, root)
	var total int64
	for _, t := range tenants {
		if mayGiveWay(t) && total <= bytes {
			freed, _ := t.Clean(false)
			total += freed
		}
	}
	return total > 0
}
