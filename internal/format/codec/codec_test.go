package codec

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"testing"
)

// A pair is reused between chunks, so that stale scratch space would show.
type pair struct {
	Encoder
	Decoder
}

func (p *pair) encode(src []byte, kind Kind) ([]byte, ID) {
	dst := bytes.Repeat([]byte{0xa5}, len(src))
	n, id := p.Encode(dst, src, kind)
	if id == Raw {
		return src[:n], id
	}
	return dst[:n:n], id
}

func (p *pair) roundTrip(t *testing.T, src []byte, kind Kind) (stored []byte, id ID) {
	t.Helper()
	stored, id = p.encode(src, kind)
	if id != Raw && len(stored) >= len(src) {
		t.Fatalf("kind %d: %v stored %d bytes for %d", kind, id, len(stored), len(src))
	}
	pad := len(src) % 31
	buf := bytes.Repeat([]byte{0x5a}, pad+len(src)+64)
	want := slices.Concat(buf[:pad], src, buf[:64])
	if err := p.Decode(buf[pad:pad+len(src)], stored, id); err != nil || !bytes.Equal(buf, want) {
		t.Fatalf("kind %d, %d bytes: %v decodes to other bytes, or beyond dst (error: %v)", kind, len(src), id, err)
	}
	return stored, id
}

func TestRatios(t *testing.T) {
	var p pair
	for _, s := range samples {
		src := s.generate(256 << 10)
		stored, id := p.roundTrip(t, src, s.kind)
		ratio := float64(len(stored)) / float64(len(src))
		if ratio > s.maxRatio || (id == Raw) != (s.maxRatio == 1) {
			t.Errorf("%s: %v at %.4f, want at most %.4f", s.name, id, ratio, s.maxRatio)
		}
	}
}

func TestEveryShortLengthAndAlignment(t *testing.T) {
	var p pair
	r := newRand(2)
	for _, kind := range kinds {
		for size := range 600 {
			skip := size % 33
			p.roundTrip(t, awkward(r, skip+size, max(1, kind.width()))[skip:], kind)
		}
	}
}

func TestAroundBlockEdges(t *testing.T) {
	var p pair
	r := newRand(3)
	for _, kind := range kinds {
		width := max(1, kind.width())
		src := awkward(r, (blockElements+40)*width, width)
		for _, extra := range []int{-1, 0, 1, width, 33*width + 1} {
			p.roundTrip(t, src[:blockElements*width+extra], kind)
		}
	}
}

func TestAwkwardData(t *testing.T) {
	var p pair
	for seed := range uint64(300) {
		r := newRand(seed)
		kind := kinds[r.IntN(len(kinds))]
		src := awkward(r, r.IntN(1<<r.IntN(18)), max(1, kind.width()))
		stored, id := p.roundTrip(t, src, kind)
		if id == Planes && !bytes.Equal(referencePlanes(stored, len(src)), src) {
			t.Fatalf("seed %d: the reference decoder disagrees", seed)
		}
	}
}

func TestEvery16BitPattern(t *testing.T) {
	var src []byte
	for v := range 1 << 16 {
		src = append(le.AppendUint16(src, uint16(v)), 0x80, 0x3f)
	}
	var p pair
	for _, kind := range kinds[1:] {
		for _, skip := range []int{0, 2} { // the pattern as each half of a float32
			if _, id := p.roundTrip(t, src[skip:], kind); id != Planes {
				t.Errorf("kind %d: stored as %v, so the planes went untested", kind, id)
			}
		}
	}
}

func TestLargestChunk(t *testing.T) {
	src := bytes.Repeat(samples[1].generate(64<<10), 256)
	var p pair
	for _, kind := range []Kind{Bytes, F32} {
		if _, id := p.roundTrip(t, src, kind); id == Raw {
			t.Errorf("kind %d: not compressed", kind)
		}
	}
}

func TestIsZero(t *testing.T) {
	for size := range 200 {
		b := make([]byte, size)
		if !IsZero(b) {
			t.Fatalf("%d zeros are not zero", size)
		}
		for i := range b {
			b[i] = 0x80
			if IsZero(b) {
				t.Fatalf("missed byte %d of %d", i, size)
			}
			b[i] = 0
		}
	}
}

func TestBadInputIsRefused(t *testing.T) {
	huffman := func(table ...byte) []byte { // of four bytes, one in each stream
		return slices.Concat([]byte{1, 0, planeHuffman}, table, []byte{1, 0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1})
	}
	var d Decoder
	dst := make([]byte, 4)
	if err := d.Decode(dst, huffman(7, 8, 0x11), Planes); err != nil || !bytes.Equal(dst, []byte{7, 8, 7, 8}) {
		t.Fatalf("the intact chunk gives %v, %v", dst, err)
	}
	for name, src := range map[string][]byte{
		"width 0":            {0, 0, planeConstant, 1},
		"width 3":            {3, 0, planeConstant, 1, planeConstant, 1, planeConstant, 1, 1},
		"unknown flag":       {1, 4, planeConstant, 1},
		"rotated bytes":      {1, blockRotated, planeConstant, 1},
		"unknown plane mode": {1, 0, 4, 1},
		"bitmap overruns":    {1, blockSparse, planeRaw, 0x10, planeRaw, 1},
		"reversed range":     huffman(8, 7, 0x11),
		"incomplete code":    huffman(7, 8, 0x21),
		"overfull code":      huffman(7, 9, 0x11, 0x01),
		"code too long":      huffman(7, 9, 0x11, 0x0c),
		"stream too long":    {1, 0, planeHuffman, 7, 8, 0x11, 2, 0, 1, 0, 1, 0, 1, 0, 0, 0, 1, 0, 1},
		"stream too short":   {1, 0, planeHuffman, 7, 8, 0x11, 0, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1},
	} {
		if err := d.Decode(dst, src, Planes); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := d.Decode(dst, dst, Planes+1); !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, ErrCorrupt) {
		t.Errorf("a later codec is unsupported, not corrupt: %v", err)
	}
}

func TestWrongLengthIsRefused(t *testing.T) {
	var p pair
	for _, s := range samples {
		src := s.generate(403)
		stored, id := p.encode(src, s.kind)
		dst := make([]byte, len(src))
		longer := append(slices.Clone(stored), 0)
		for n := range len(longer) + 1 {
			if err := p.Decode(dst, longer[:n], id); n != len(stored) && !errors.Is(err, ErrCorrupt) {
				t.Fatalf("%s: %d of %d stored bytes: %v", s.name, n, len(stored), err)
			}
		}
	}
}

func TestZstdBombAllocatesLittle(t *testing.T) {
	// Frames with no content size: a window descriptor, then 1 GiB of run-length blocks.
	for _, window := range []byte{10 << 3, 20 << 3} {
		bomb := slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, window}, bytes.Repeat([]byte{2, 0, 0x10, 7}, 8192))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := new(Decoder).Decode(make([]byte, 1000), bomb, Zstd)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrCorrupt) || used > 4<<20 {
			t.Errorf("window %#x: allocated %d bytes; error: %v", window, used, err)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	for _, s := range samples {
		f.Add(s.generate(1000), uint8(s.kind))
	}
	var p pair
	f.Fuzz(func(t *testing.T, src []byte, kind uint8) { p.roundTrip(t, src, Kind(kind%8)) })
}

func FuzzDecode(f *testing.F) {
	var p pair
	for _, s := range samples {
		stored, id := p.encode(s.generate(2003), s.kind)
		f.Add(stored, uint8(id), uint32(2003))
	}
	f.Fuzz(func(t *testing.T, src []byte, id uint8, size uint32) {
		dst := make([]byte, size%(3*blockElements))
		if err := p.Decode(dst, src, ID(id)); err == nil && ID(id) == Planes && !bytes.Equal(referencePlanes(src, len(dst)), dst) {
			t.Fatal("the reference decoder disagrees")
		}
	})
}

func BenchmarkChunk(b *testing.B) {
	for _, s := range samples {
		var p pair
		src := s.generate(1 << 20)
		stored, id := p.encode(src, s.kind)
		dst := make([]byte, len(src))
		b.Run("encode/"+s.name, func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				p.Encode(dst, src, s.kind)
			}
			b.ReportMetric(float64(len(stored))/float64(len(src)), "stored/plain")
		})
		b.Run("decode/"+s.name, func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				if err := p.Decode(dst, stored, id); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkMemcpy is the yardstick: one thread, on buffers larger than the caches.
func BenchmarkMemcpy(b *testing.B) {
	src, dst := bytes.Repeat([]byte{1}, 256<<20), bytes.Repeat([]byte{2}, 256<<20)
	b.SetBytes(int64(len(src)))
	for b.Loop() {
		copy(dst, src)
	}
}
