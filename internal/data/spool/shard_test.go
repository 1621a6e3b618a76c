package spool

import (
	"bytes"
	"errors"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

func TestAlignedReadsCopyAnyRange(t *testing.T) {
	data, disk := noise(7*vfs.Align+5), memfs.New()
	must(t, disk.WriteFile("/file", data))
	file, err := disk.Open("/file", 0)
	must(t, err)
	read := func(off, end int) ([]byte, error) {
		var got bytes.Buffer
		err := (&Shard{file: file}).CopyTo(t.Context(), &got, pool.New(2*vfs.Align, 0), int64(off), int64(end-off))
		return got.Bytes(), err
	}
	edges := []int{0, 1, vfs.Align - 1, vfs.Align, 2 * vfs.Align, 4*vfs.Align + 1, len(data)}
	for i, off := range edges {
		for _, end := range edges[i:] {
			if got, err := read(off, end); err != nil || !bytes.Equal(got, data[off:end]) {
				t.Errorf("from %d to %d: %d bytes, error %v", off, end, len(got), err)
			}
		}
		if got, err := read(off, len(data)+1); !bytes.HasPrefix(data[off:], got) || !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("from %d to past the end: %d bytes, error %v", off, len(got), err)
		}
	}
}
