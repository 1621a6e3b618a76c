package spool

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

// finishedRun leaves the shard of one committed save on a disk.
func finishedRun(t *testing.T, disk *memfs.FS, store string) (*Owner, *catalog.Catalog) {
	cat := launch(t, catalog.Catalog{})
	o := open(disk, cat, store).Own(cat, 0)
	write(t, o, id(1, 1))
	commit(t, cat, id(1, 1))
	must(t, o.NoteFloor(cat.Floor))
	_, err := o.Sweep(View{Catalog: cat}, Useless)
	must(t, err)
	return o, cat
}

func has(o *Owner, id format.ID) bool {
	files, _ := o.Shards(id)
	return len(files) > 0
}

func TestOtherRunsGiveWayOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		var runs []*Owner
		for _, store := range []string{"mine", "old", "new"} {
			o, _ := finishedRun(t, disk, store)
			runs = append(runs, o)
			time.Sleep(time.Minute)
		}
		for _, want := range [][3]bool{{true, false, true}, {true, false, false}} {
			freed := runs[0].Reclaim(1)
			if got := [3]bool{has(runs[0], id(1, 1)), has(runs[1], id(1, 1)), has(runs[2], id(1, 1))}; !freed || got != want {
				t.Fatalf("the runs that have their shards are %v, want %v", got, want)
			}
		}
		if runs[0].Reclaim(1) {
			t.Error("it freed something more")
		}
	})
}

func TestAFileThatWaitsUnderAHigherIDIsNotSpare(t *testing.T) {
	disk := memfs.New()
	o, cat := finishedRun(t, disk, "behind")
	write(t, o, id(1, 2))
	must(t, cat.Abandon(cat.Term(), id(1, 2)))
	must(t, o.NoteFloor(cat.Floor))
	_, err := o.Sweep(View{Catalog: cat, Waiting: []format.ID{id(1, 2)}}, Useless)
	must(t, err)
	other, _ := finishedRun(t, disk, "other")
	other.Reclaim(1 << 30)
	if has(o, id(1, 1)) || !has(o, id(1, 2)) {
		t.Errorf("the spool has %q", disk.Files())
	}
}

func TestWhatIsLeftAloneForAnHourIsCleaned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		o, _ := finishedRun(t, disk, "idle")
		partial := File{id(1, 2), 0, writing, o.own}
		must(t, disk.WriteFile(o.path(partial), []byte("half")))
		clean := func() {
			tenants, err := Inventory(disk, "/spool")
			must(t, err)
			_, err = tenants[0].Clean(false)
			must(t, err)
		}
		clean()
		if files := unlabelled(disk); len(files) != 1 || filepath.Ext(files[0]) != ".tmp" {
			t.Fatalf("the spool has %q", files)
		}
		time.Sleep(2 * time.Hour)
		clean()
		if left, _ := disk.ReadDir("/spool"); len(left) > 0 {
			t.Fatalf("the spool has %v", left)
		}

		// The job was only slow. Its next save brings back the mark that keeps a fork from salvaging it.
		write(t, o, id(1, 3))
		if d, _ := o.readDir(o.own); !d.passed(id(1, 0)) || o.readLabel(d) != "idle" {
			t.Errorf("the directory is %+v", d)
		}
	})
}

func TestAnOldFileThatASaveHasJustTakenIsNotCleaned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		o, _ := finishedRun(t, disk, "slow")
		time.Sleep(2 * time.Hour)
		old, err := o.Shards(id(1, 1))
		must(t, err)
		must(t, disk.Rename(o.path(old[0]), o.path(File{id(1, 2), 0, writing, o.own})))
		if other, _ := finishedRun(t, disk, "other"); other.Reclaim(1 << 30) {
			t.Errorf("the spool is left with %q", disk.Files())
		}
	})
}

func TestAnotherProgramsDirectoryIsNoSpool(t *testing.T) {
	disk, dir := memfs.New(), "/spool/"+uuid.NewString()
	must(t, disk.Mkdir("/spool"))
	must(t, disk.Mkdir(dir))
	must(t, disk.WriteFile(dir+"/store-index.db", []byte("theirs")))
	if _, err := Find(disk, "/spool"); !errors.Is(err, ErrNoSpool) {
		t.Errorf("the check gave %v", err)
	}
	tenants, err := Inventory(disk, "/spool")
	must(t, err)
	_, err = tenants[0].Clean(true)
	if must(t, err); len(disk.Files()) != 1 {
		t.Error("their file has gone")
	}
}
