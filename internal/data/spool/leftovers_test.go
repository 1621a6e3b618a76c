package spool

import (
	"testing"

	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

// wantLeftovers checks what a launch that forms after a catalog would find.
func wantLeftovers(t *testing.T, s *Spool, cat *catalog.Catalog, want ...string) {
	t.Helper()
	files, err := s.Leftovers(begin(*cat))
	must(t, err)
	wantFiles(t, files, want...)
}

func TestLeftoversAreTheWholeShardsOfTheLastRunningLaunch(t *testing.T) {
	disk, first := memfs.New(), launch(t, catalog.Catalog{})
	s := open(disk, first, "store")
	write(t, s.Own(first, 0), id(1, 1))
	second := launch(t, *first)
	o := s.Own(second, 0)
	write(t, o, id(2, 1), id(2, 2))
	write(t, s.Own(second, 1), id(2, 1))
	torn := o.File(id(2, 3))
	torn.kind = writing
	must(t, disk.WriteFile(o.path(torn), nil))

	want := []string{"2-1/0", "2-1/1", "2-2/0"}
	wantLeftovers(t, s, second, want...)
	wantLeftovers(t, s, begin(*second), want...) // after a launch that never ran
	wantLeftovers(t, open(disk, second, "moved"), second, want...)
}

func TestCopiesThatGiveOutTheSameIDsHaveTheirOwnLeftovers(t *testing.T) {
	disk, root := memfs.New(), launch(t, catalog.Catalog{})
	a, b := launch(t, *root), launch(t, *root)
	write(t, open(disk, a, "a").Own(a, 0), id(2, 1))
	write(t, open(disk, b, "b").Own(b, 0), id(2, 1), id(2, 2))

	wantLeftovers(t, open(disk, a, "a"), a, "2-1/0")
	wantLeftovers(t, open(disk, b, "b"), b, "2-1/0", "2-2/0")
}

func TestACopyThatTheLaunchLeftBehindHasNoLeftovers(t *testing.T) {
	disk, cat := memfs.New(), launch(t, catalog.Catalog{})
	o := open(disk, cat, "store").Own(cat, 0)
	backup := *cat
	write(t, o, id(1, 1), id(1, 2))
	commit(t, cat, id(1, 1))
	must(t, o.NoteFloor(cat.Floor))

	s := open(disk.Crash(nil), cat, "store")
	wantLeftovers(t, s, cat, "1-1/0", "1-2/0")
	wantLeftovers(t, s, &backup)
}
