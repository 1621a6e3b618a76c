package codec

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// Chunks like the golden ones are in people's stores. Add lines, and never change one.
func TestGolden(t *testing.T) {
	text, err := os.ReadFile("testdata/golden.txt")
	if err != nil {
		t.Fatal(err)
	}
	var d Decoder
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		var (
			name, digest string
			id           ID
			size         int
			stored       []byte
		)
		if _, err := fmt.Sscanf(line, "%s %d %d %s %x", &name, &id, &size, &digest, &stored); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		plain := make([]byte, size)
		err := d.Decode(plain, stored, id)
		if sum := sha256.Sum256(plain); err != nil || hex.EncodeToString(sum[:]) != digest {
			t.Errorf("%s decodes to other bytes (error: %v)", name, err)
		}
		if id == Planes && !bytes.Equal(referencePlanes(stored, size), plain) {
			t.Errorf("%s: the reference decoder disagrees", name)
		}
	}
}

// referencePlanes decodes a valid Planes chunk by following docs/codec.md to
// the letter. It shares no code or constant with the package.
func referencePlanes(src []byte, size int) []byte {
	in := &reference{src}
	width := in.number(1)
	var out []byte
	for left := size / width; left > 0; left -= 65536 {
		n, flags := min(left, 65536), in.number(1)
		bitmap := bytes.Repeat([]byte{0xff}, (n+7)/8)
		if flags&1 != 0 {
			bitmap = in.plane(len(bitmap))
		}
		var stored []int
		for i := range n {
			if bitmap[i/8]>>(i%8)&1 != 0 {
				stored = append(stored, i)
			}
		}
		block := make([]byte, n*width)
		for p := 0; p < width && len(stored) > 0; p++ {
			for i, b := range in.plane(len(stored)) {
				block[stored[i]*width+p] = b
			}
		}
		for i := width - 2; flags&2 != 0 && i < len(block); i += width {
			top := le.Uint16(block[i:])
			le.PutUint16(block[i:], top>>1|top<<15)
		}
		out = append(out, block...)
	}
	return append(out, in.take(size%width)...)
}

type reference struct{ src []byte }

func (in *reference) take(n int) (b []byte) {
	b, in.src = in.src[:n], in.src[n:]
	return b
}

func (in *reference) number(size int) (n int) {
	for i, b := range in.take(size) {
		n |= int(b) << (8 * i)
	}
	return n
}

func (in *reference) plane(n int) []byte {
	switch in.number(1) {
	case 0:
		return in.take(n)
	case 1:
		return bytes.Repeat(in.take(1), n)
	case 2:
		return in.huffman(n)
	}
	plane, err := zstd.DecodeTo(nil, in.take(in.number(2)))
	if err != nil {
		panic(err)
	}
	return plane
}

func (in *reference) huffman(n int) (plane []byte) {
	first, last := in.number(1), in.number(1)
	lengths := in.take((last - first + 2) / 2)
	var values [1 << 12]int // value+1, at the code with a 1 in front
	code := 0
	for length := 1; length <= 11; length++ {
		for i := range last - first + 1 {
			if int(lengths[i/2]>>(i%2*4)&15) == length {
				values[1<<length|code] = first + i + 1
				code++
			}
		}
		code *= 2
	}
	for i, size := range []int{in.number(2), in.number(2), in.number(2), in.number(2)} {
		stream := in.take(size)
		for bit, code := 0, 1; len(plane) < n*(i+1)/4; bit++ {
			if code = code<<1 | int(stream[bit/8]>>(bit%8)&1); values[code] > 0 {
				plane, code = append(plane, byte(values[code]-1)), 1
			}
		}
	}
	return plane
}
