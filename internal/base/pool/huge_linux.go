package pool

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// AllocHuge is like [Alloc], on huge pages where the kernel has them. Direct
// I/O needs a segment for each contiguous range of physical memory, so from
// scattered small pages it can be less than half as fast.
func AllocHuge(n int) []byte {
	if n < HugePage {
		return Alloc(n)
	}
	mem := Alloc(n + HugePage)
	start := int(-uintptr(unsafe.Pointer(unsafe.SliceData(mem))) % HugePage)
	mem = mem[start : start+n : start+AlignUp(n)]
	// The kernel rounds advice up to a whole page, so leave out the last, partial one.
	whole := mem[:n/HugePage*HugePage]
	// Small pages that are mapped already would stay small. They hold only zeros, so
	// they can be dropped.
	_ = unix.Madvise(whole, unix.MADV_DONTNEED)
	_ = unix.Madvise(whole, unix.MADV_HUGEPAGE) // only advice
	return mem
}
