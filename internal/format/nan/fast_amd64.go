//go:build !purego

package nan

import "golang.org/x/sys/cpu"

// scanFast is like scan for most of data, and returns what it has left.
func (l lanes) scanFast(data []byte) (carries uint64, rest []byte) {
	n := len(data) &^ 127
	if n == 0 || !cpu.X86.HasAVX2 {
		return 0, data
	}
	return scanAVX2(&data[0], n, l.magnitude, l.bias), data[n:]
}

// scanAVX2 needs n to be a positive multiple of 128.
//
//go:noescape
func scanAVX2(data *byte, n int, magnitude, bias uint64) uint64
