// Package spool keeps shards on a node's own disk. A file there is either waiting to be
// uploaded, or is a copy of something elsewhere. So losing a spool never loses a committed
// checkpoint. Any number of ranks, runs and copies of runs may share one:
//
//	<run>.<launch>.<store>/<id>.rank-N.shard  a whole shard; it gets this name after fsync
//	<run>.<launch>.<store>/<id>.rank-N.tmp    a shard that is being written
//	<run>.<launch>.<store>/<id>.rank-N.copy   a whole shard of a rank on another node
//	<run>.<launch>.<store>/<id>.rank-N.part   such a copy, while it is being written
//	<run>.<launch>.<store>/<id>.rank-N.blank  zeros, for the rank's next save to overwrite
//	<run>.<launch>.<store>/<file>.spare/      says that nobody needs that whole shard any more
//	<run>.<launch>.<store>/store-<store>      the store's location
//	<run>.<launch>.<store>/floor-<id>/        the highest floor that the launch has seen
//	<run>/<id>.rank-N.cache                   chunks of a stored shard that were downloaded
//	<run>/<id>.rank-N.shard                   a shard that the first release wrote
//
// The launch and the store in a directory's name are the origin of its files. They are needed
// because a copy of a store has the same run and gives out the same ids. A shard is salvaged
// only by a job whose lineage has the launch that wrote it. A shard that may yet be salvaged
// is deleted only by a job on the same store.
//
// A [Spool] lists and reads. An [Owner] writes one rank's shards. It gives each file of its run a
// [Hold], which is the reason to keep it, and a sweep deletes the files whose hold is weak enough.
// Anybody else goes by an [Inventory], and deletes only what is spare.
package spool

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/tier"
)

// Spool is one run's part of a spool directory, as one store sees it.
type Spool struct {
	fs       vfs.FS
	root     string
	run      uuid.UUID
	location string // of the store
	store    string // a digest of that
}

// Probe makes a spool directory, and checks that it can be written. On a full disk it
// deletes spare files until it can.
func Probe(fsys vfs.FS, root string) error {
	err := probe(fsys, root)
	for freed := true; freed && errors.Is(err, tier.ErrNoSpace); {
		freed = reclaim(fsys, root, 0, func(*Tenant) bool { return true })
		err = probe(fsys, root)
	}
	if err != nil {
		return fmt.Errorf("the spool %s cannot be written; choose a directory on a local disk that this user owns: %w", root, err)
	}
	return nil
}

func probe(fsys vfs.FS, root string) error {
	if err := vfs.MkdirAll(fsys, root); err != nil {
		return err
	}
	path := filepath.Join(root, ".probe-"+uuid.NewString())
	f, err := fsys.Open(path, vfs.Write|vfs.Create|vfs.Exclusive)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), fsys.Remove(path))
}

// Open returns a run's spool under root, for the store at a location. It touches
// no file.
func Open(fsys vfs.FS, root string, run uuid.UUID, location string) *Spool {
	return &Spool{fs: fsys, root: root, run: run, location: location, store: digest(location)}
}
