package spool

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/shard"
)

func TestAPowerCutLeavesAllOfAShardOrNone(t *testing.T) {
	disk, cat, weights := memfs.New(), launch(t, catalog.Catalog{}), noise(10_000)
	var mu sync.Mutex
	var crashes []*memfs.FS
	rng := rand.New(rand.NewPCG(1, 1))
	watched := memfs.Intercept(disk, func(memfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for range 8 {
			crashes = append(crashes, disk.Crash(rng))
		}
		return nil
	})
	o := open(watched, cat, "store").Own(cat, 0)
	must(t, writeValue(t, o, id(1, 1), shard.Slice(weights), File{}))

	for _, crashed := range crashes {
		s := open(crashed, cat, "store")
		files, err := s.Shards(id(1, 1))
		must(t, err)
		for _, f := range files {
			wantContent(t, s, f, weights)
		}
	}
	// Once Write has returned, the shard is there even if nothing that was not synced is.
	wantContent(t, open(disk.Crash(nil), cat, "store"), o.File(id(1, 1)), weights)
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	errDisk := errors.New("the disk failed")
	for _, kind := range []string{memfs.OpOpen, memfs.OpReserve, memfs.OpWrite, memfs.OpTruncate, memfs.OpSync, memfs.OpClose, memfs.OpRename, memfs.OpSyncDir} {
		disk, cat := memfs.New(), launch(t, catalog.Catalog{})
		var failing atomic.Bool
		o := open(memfs.Intercept(disk, func(op memfs.Op) error {
			if failing.Load() && op.Kind == kind {
				return errDisk
			}
			return nil
		}), cat, "store").Own(cat, 0)
		write(t, o, id(1, 1))

		failing.Store(true)
		err := writeValue(t, o, id(1, 2), shard.Slice(noise(10_000)), File{})
		if !errors.Is(err, errDisk) || len(unlabelled(disk)) != 1 || disk.OpenFiles() > 0 {
			t.Errorf("a failed %s gives %v, and leaves %v with %d open", kind, err, disk.Files(), disk.OpenFiles())
		}
		wantFiles(t, o.Files(), "1-1/0")
	}
}

func TestAStreamThatPanicsLeavesNothing(t *testing.T) {
	disk, cat := memfs.New(), launch(t, catalog.Catalog{})
	o := open(disk, cat, "store").Own(cat, 0)
	stream := shard.Stream(func(w io.Writer) error {
		_, _ = w.Write(noise(10_000))
		panic("in the stream")
	}, nil)
	err := fault.Guard(func() error { return writeValue(t, o, id(1, 1), stream, File{}) })
	if err == nil || len(unlabelled(disk)) > 0 || disk.OpenFiles() > 0 {
		t.Errorf("it gives %v, and leaves %v with %d open", err, disk.Files(), disk.OpenFiles())
	}
}

func TestARetiredFileIsOverwritten(t *testing.T) {
	disk, cat := memfs.New(), launch(t, catalog.Catalog{})
	o := open(disk, cat, "store").Own(cat, 0)
	must(t, writeValue(t, o, id(1, 1), shard.Slice(noise(20_000)), File{}))
	must(t, writeValue(t, o, id(1, 2), shard.Slice(noise(5000)), o.File(id(1, 1))))

	wantFiles(t, o.Files(), "1-2/0")
	wantContent(t, o.Spool, o.File(id(1, 2)), noise(5000))
	if _, err := o.OpenShard(o.File(id(1, 1))); !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, fault.ErrIncomplete) {
		t.Errorf("opening the retired file gives %v", err)
	}
}
