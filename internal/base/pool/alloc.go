package pool

import (
	"context"
	"math/bits"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// HugePage is the least size that [AllocHuge] treats specially.
const HugePage = 2 << 20

// Alloc returns n bytes whose capacity is rounded up to [vfs.Align]. Go puts
// large allocations on a page boundary, so they suit direct I/O.
func Alloc(n int) []byte { return make([]byte, n, AlignUp(n)) }

// AlignUp rounds n up to a multiple of [vfs.Align].
func AlignUp(n int) int { return (n + vfs.Align - 1) &^ (vfs.Align - 1) }

// Grow returns buf with length n, or a new buffer if it is too small. That has room up to the next
// power of two, or chunks that each compress a little less would leave a buffer each as garbage.
func Grow(buf []byte, n int) []byte {
	if cap(buf) < n {
		buf = Alloc(1 << bits.Len(uint(n-1)))
	}
	return buf[:n]
}

// Touch writes to each page of mem, until ctx ends. The kernel backs a page only when it is first
// written, which is better done while nobody waits.
func Touch(ctx context.Context, mem []byte) {
	for at := 0; at < len(mem); at += vfs.Align {
		if at%HugePage == 0 && ctx.Err() != nil {
			return
		}
		mem[at] = 0
	}
}
