package codec

import (
	"bytes"
	"os"
	"syscall"
	"testing"
)

// guarded returns size bytes that end at a page which faults when touched.
func guarded(t *testing.T, size int) []byte {
	mem, err := syscall.Mmap(-1, 0, size+os.Getpagesize(), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(mem) })
	if err := syscall.Mprotect(mem[size:], syscall.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	return mem[:size:size]
}

// Neither Go's bounds checks nor the race detector see what assembly touches.
func TestAssemblyStaysInBounds(t *testing.T) {
	const size = 64 << 10
	in, out := guarded(t, size), guarded(t, size)
	atEnd := func(b []byte) []byte {
		copy(in[size-len(b):], b)
		return in[size-len(b):]
	}
	var p pair
	for seed := range uint64(300) {
		r := newRand(seed)
		kind := kinds[1+r.IntN(len(kinds)-1)]
		src := awkward(r, r.IntN(8<<10), kind.width())
		dst := out[size-len(src):]
		n, id := p.Encode(dst, atEnd(src), kind)
		if id != Planes {
			continue
		}
		stored := atEnd(dst[:n])
		if err := p.Decode(dst, stored, id); err != nil || !bytes.Equal(dst, src) {
			t.Fatalf("seed %d: decodes wrongly (error: %v)", seed, err)
		}
		for range 10 {
			stored[n-1-r.IntN(n)/4] = byte(r.Uint32())
			_ = p.Decode(dst, stored, id) // damage may go unnoticed, but must not fault
		}

		// A plane is decoded into scratch space, which has no guard.
		plane := append(bytes.Clone(src), 0, 1)
		room := out[size-p.Encoder.huff.plan(plane)-huffSlack:]
		stored = atEnd(room[:p.Encoder.huff.encode(room, plane)])
		for _, n := range []int{len(plane), len(plane) / 2, 2 * len(plane)} {
			if _, err := p.Decoder.huff.decode(out[size-n:], stored); n == len(plane) && err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	}
}
