package spool

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

func TestStagedReadsAnyRange(t *testing.T) {
	file := make([]byte, 7*vfs.Align+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(file)
	edges := []int{0, 1, vfs.Align - 1, vfs.Align, 2 * vfs.Align, 4*vfs.Align + 1, len(file)}
	read := func(off, end int) ([]byte, error) {
		return io.ReadAll(&staged{file: bytes.NewReader(file), buf: make([]byte, 2*vfs.Align), off: int64(off), end: int64(end)})
	}
	for i, off := range edges {
		for _, end := range edges[i:] {
			if got, err := read(off, end); err != nil || !bytes.Equal(got, file[off:end]) {
				t.Errorf("from %d to %d: %d bytes, error %v", off, end, len(got), err)
			}
		}
		if got, _ := read(off, len(file)+1); !bytes.HasPrefix(file[off:], got) {
			t.Errorf("from %d to past the end: bytes that are not the file's", off)
		}
	}
}
