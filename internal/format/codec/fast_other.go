//go:build !amd64 || purego

package codec

// Without assembly, the portable loops do all the work.

func splitFast([][]byte, []byte, int) int { return 0 }

func mergeFast([]byte, [][]byte, int) int { return 0 }

func (*huffEncoder) encodeFast(_, src []byte) (bitWriter, []byte) { return bitWriter{}, src }

func decodeFast(_, _ []byte, _ []entry, _ *[streams]cursor) {}
