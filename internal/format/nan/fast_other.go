//go:build !amd64 || purego

package nan

func (lanes) scanFast(data []byte) (carries uint64, rest []byte) { return 0, data }
