//go:build !linux

package pool

// AllocHuge is the same as [Alloc] on systems other than Linux.
func AllocHuge(n int) []byte { return Alloc(n) }
