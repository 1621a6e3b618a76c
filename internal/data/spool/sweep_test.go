package spool

import (
	"testing"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

// sweep sweeps, and checks which of the run's files are left.
func sweep(t *testing.T, o *Owner, v View, hold Hold, left ...string) {
	t.Helper()
	before := len(allFiles(t, o.Spool))
	freed, err := o.Sweep(v, hold)
	must(t, err)
	wantFiles(t, allFiles(t, o.Spool), left...)
	if freed != (len(left) < before) {
		t.Errorf("of %d files %d are left, and freed is %t", before, len(left), freed)
	}
}

func TestASweepTakesTheWeakestHoldsFirst(t *testing.T) {
	cat := launch(t, catalog.Catalog{})
	s := open(memfs.New(), cat, "store")
	o := s.Own(cat, 0)
	write(t, o, id(1, 1), id(1, 2), id(1, 3))
	write(t, s.Own(cat, 1), id(1, 1))
	commit(t, cat, id(1, 2))
	v := View{Catalog: cat, Waiting: []format.ID{id(1, 3)}}

	sweep(t, o, v, Useless, "1-1/0", "1-1/1", "1-2/0", "1-3/0")
	sweep(t, o, v, Reusable, "1-1/1", "1-2/0", "1-3/0")
	sweep(t, o, v, Cached, "1-1/1", "1-3/0")
	wantFiles(t, o.Files(), "1-3/0")
}

func TestAJobKeepsOnlyTheLatestCheckpointOfTheJobBefore(t *testing.T) {
	disk, first := memfs.New(), launch(t, catalog.Catalog{})
	s := open(disk, first, "store")
	before := s.Own(first, 0)
	write(t, before, id(1, 1), id(1, 2), id(1, 3))
	commit(t, first, id(1, 2))
	must(t, before.NoteFloor(first.Floor))

	cat := launch(t, *first)
	o := s.Own(cat, 0)
	wantFiles(t, o.Files(), "1-2/0")
	sweep(t, o, View{Catalog: cat}, Useless, "1-2/0")

	commit(t, cat, id(2, 1))
	sweep(t, o, View{Catalog: cat}, Useless)
	if dirs, err := disk.ReadDir("/spool"); err != nil || len(dirs) > 0 {
		t.Errorf("the spool still has %v; error %v", dirs, err)
	}
}

func TestAJobOnACopySparesWhatTheOriginalMaySalvage(t *testing.T) {
	disk, original := memfs.New(), launch(t, catalog.Catalog{})
	before := open(disk, original, "original").Own(original, 0)
	write(t, before, id(1, 1), id(1, 2))
	commit(t, original, id(1, 1))
	must(t, before.NoteFloor(original.Floor))

	cat := launch(t, *original)
	o := open(disk, cat, "copy").Own(cat, 0)
	sweep(t, o, View{Catalog: cat}, Reusable, "1-1/0", "1-2/0")
	sweep(t, o, View{Catalog: cat}, Cached, "1-2/0")
}

func TestACacheLastsWhileItsCheckpointIsTheLatest(t *testing.T) {
	cat := launch(t, catalog.Catalog{})
	o := open(memfs.New(), cat, "store").Own(cat, 0)
	commit(t, cat, id(1, 1))
	var x format.Index
	x.ID, x.Rank = id(1, 1), 1
	cache, err := o.OpenCache(&x, true)
	must(t, err)
	cache.Close()

	sweep(t, o, View{Catalog: cat}, Reusable, "1-1/1")
	commit(t, cat, id(1, 2))
	sweep(t, o, View{Catalog: cat}, Useless)
}
