//go:build !linux

package pool

// AllocHuge is [Alloc] here.
func AllocHuge(n int) []byte { return Alloc(n) }
