package pool

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// AllocHuge is like [Alloc], on huge pages where the kernel has them. Direct
// I/O takes a segment for each run of physical memory, so from scattered small
// pages it can be less than half as fast.
func AllocHuge(n int) []byte {
	if n < HugePage {
		return Alloc(n)
	}
	mem := Alloc(n + HugePage)
	start := int(-uintptr(unsafe.Pointer(unsafe.SliceData(mem))) % HugePage)
	mem = mem[start : start+n : start+AlignUp(n)]
	// Advice rounds up to a page, so it is given only for pages that are all ours.
	whole := mem[:n/HugePage*HugePage]
	// Small pages that are there already hold only zeros, and would stay.
	_ = unix.Madvise(whole, unix.MADV_DONTNEED)
	_ = unix.Madvise(whole, unix.MADV_HUGEPAGE) // only advice
	return mem
}
