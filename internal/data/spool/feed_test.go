package spool

import (
	"errors"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/shard"
)

func TestAFeedVerifiesWhatItReads(t *testing.T) {
	disk, cat := memfs.New(), launch(t, catalog.Catalog{})
	o := open(disk, cat, "store").Own(cat, 0)
	must(t, writeValue(t, o, id(1, 1), shard.Slice(noise(10_000)), File{}))
	file := o.File(id(1, 1))
	data, err := disk.ReadFile(o.path(file))
	must(t, err)
	data[5000] ^= 1
	must(t, disk.WriteFile(o.path(file), data))

	if _, err := read(t, o.Spool, file); !errors.Is(err, ErrUnreadable) || !errors.Is(err, fault.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}
