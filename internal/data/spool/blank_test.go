package spool

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

func prepare(t *testing.T, o *Owner, size int64) error {
	return o.Prepare(t.Context(), size, pool.New(vfs.Align, 0))
}

func TestASaveTakesTheBlankWhateverItsSize(t *testing.T) {
	for _, size := range []int64{1, 10_000, 100_000} {
		disk, cat, weights := memfs.New(), launch(t, catalog.Catalog{}), noise(10_000)
		o := open(disk, cat, "store").Own(cat, 0)
		must(t, prepare(t, o, size))
		wantFiles(t, allFiles(t, o.Spool), "1-0/0")
		must(t, writeValue(t, o, id(1, 1), shard.Slice(weights), File{}))
		wantFiles(t, allFiles(t, o.Spool), "1-1/0")
		wantContent(t, open(disk.Crash(nil), cat, "store"), o.File(id(1, 1)), weights)
	}
}

func TestZerosOnTheirWayToTheBlankNeverLandInASave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, cat, weights := memfs.New(), launch(t, catalog.Catalog{}), noise(10_000)
		o := open(memfs.Intercept(disk, func(op memfs.Op) error {
			if op.Kind == memfs.OpWrite && strings.HasSuffix(op.Path, ".blank") {
				time.Sleep(time.Minute)
			}
			return nil
		}), cat, "store").Own(cat, 0)
		var preparing sync.WaitGroup
		preparing.Go(func() {
			if err := prepare(t, o, 100_000); err != nil {
				t.Error(err)
			}
		})
		synctest.Wait()
		must(t, writeValue(t, o, id(1, 1), shard.Slice(weights), File{}))
		preparing.Wait()
		wantContent(t, o.Spool, o.File(id(1, 1)), weights)
		wantFiles(t, allFiles(t, o.Spool), "1-1/0")
	})
}

func TestABlankThatDoesNotFitLeavesNothing(t *testing.T) {
	disk, cat := memfs.New(), launch(t, catalog.Catalog{})
	disk.SetCapacity(50_000)
	o := open(disk, cat, "store").Own(cat, 0)
	if err := prepare(t, o, 100_000); !errors.Is(err, tier.ErrNoSpace) {
		t.Errorf("got %v, want a full disk", err)
	}
	wantFiles(t, allFiles(t, o.Spool))
	write(t, o, id(1, 1))
}

func TestAnybodyMayDeleteABlank(t *testing.T) {
	cat := launch(t, catalog.Catalog{})
	for who, clear := range map[string]func(vfs.FS) error{
		"another rank": func(disk vfs.FS) error {
			_, err := open(disk, cat, "store").Own(cat, 1).Sweep(View{Catalog: cat}, Reusable)
			return err
		},
		"the next launch": func(disk vfs.FS) error {
			next := launch(t, *cat)
			_, err := open(disk, next, "store").Own(next, 0).Sweep(View{Catalog: next}, Useless)
			return err
		},
		"another run": func(disk vfs.FS) error {
			if freed := open(disk, launch(t, catalog.Catalog{}), "other").Reclaim(1); !freed {
				return errors.New("nothing was freed")
			}
			return nil
		},
	} {
		t.Run(who, func(t *testing.T) {
			disk := memfs.New()
			o := open(disk, cat, "store").Own(cat, 0)
			must(t, prepare(t, o, 10_000))
			must(t, clear(disk))
			wantFiles(t, allFiles(t, o.Spool))
			write(t, o, id(1, 1))
		})
	}
}
