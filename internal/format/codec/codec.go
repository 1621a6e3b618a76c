// Package codec compresses chunks of training state without loss.
//
// General compressors gain almost nothing on floats, whose mantissas are noise.
// Their exponents are not, so the codec gathers each byte position into a plane
// and entropy-codes the planes that repay it. Other data goes to zstd.
//
// The encodings are a stored format, specified in docs/codec.md. They carry no
// checksum: the caller verifies the decoded bytes.
package codec

import (
	"bytes"
	"errors"
	"fmt"
)

// Kind says what a chunk's bytes are. It is only a hint: any bytes survive any Kind.
type Kind uint8

// The kinds of data. Floats are little-endian.
const (
	Bytes Kind = iota // objects, integers and anything else
	F16
	BF16
	F32
	F64
	F8E4M3
	F8E5M2
)

// width returns the size of a float of kind k, or 0 if k is not a float.
func (k Kind) width() int {
	switch k {
	case F8E4M3, F8E5M2:
		return 1
	case F16, BF16:
		return 2
	case F32:
		return 4
	case F64:
		return 8
	}
	return 0
}

// ID names the encoding of a chunk. The values are stored, and never change.
type ID uint8

// The encodings.
const (
	Raw    ID = 0 // the plain bytes
	Zero   ID = 1 // every byte is zero, and nothing is stored
	Zstd   ID = 2 // Zstandard frames
	Planes ID = 3 // byte planes, each coded on its own
)

// Valid reports whether this package can decode id.
func (id ID) Valid() bool { return id <= Planes }

func (id ID) String() string {
	if !id.Valid() {
		return fmt.Sprintf("codec %d", uint8(id))
	}
	return [...]string{"raw", "zero", "zstd", "planes"}[id]
}

// ErrCorrupt is wrapped by the error for bytes that are not a valid encoding.
var ErrCorrupt = errors.New("corrupt chunk")

var (
	errShort = errors.New("stored bytes end early")
	errLong  = errors.New("stored bytes left over")
)

// An Encoder compresses chunks. The zero value is ready to use. It keeps a few
// MiB of scratch space, and serves one goroutine at a time.
type Encoder struct {
	zstd   zstdEncoder
	huff   huffEncoder
	planes []byte // one block, split
	dense  []byte // one block without its zero elements
	bitmap []byte // which elements those are
	spill  []byte // a block that may not fit in what is left of dst
}

// Encode compresses src into dst[:n]. dst must be at least as long as src and
// not overlap it. n is less than len(src) unless id is Raw: then n is len(src),
// dst holds nothing of use, and the caller stores src.
func (e *Encoder) Encode(dst, src []byte, kind Kind) (n int, id ID) {
	if len(src) == 0 {
		return 0, Raw
	}
	if IsZero(src) {
		return 0, Zero
	}
	dst = dst[:len(src)-1]
	var ok bool
	if kind.width() > 0 {
		id = Planes
		n, ok = e.encodePlanes(dst, src, kind)
	} else {
		id = Zstd
		n, ok = e.zstd.encodeChunk(dst, src)
	}
	if !ok {
		return len(src), Raw
	}
	return n, id
}

// A Decoder restores chunks. The zero value is ready to use. It keeps a few MiB
// of scratch space, and serves one goroutine at a time.
type Decoder struct {
	zstd   zstdDecoder
	huff   huffDecoder
	planes []byte
	dense  []byte
	bitmap []byte
}

// Decode fills dst, which has the chunk's plain length, from the stored bytes in
// src. They must not overlap. After an error dst holds nothing of use. An id
// that is not Valid gives an error that wraps [errors.ErrUnsupported], and any
// other error wraps [ErrCorrupt].
func (d *Decoder) Decode(dst, src []byte, id ID) error {
	var err error
	switch id {
	case Raw:
		err = checkLength(len(src), len(dst))
		copy(dst, src)
	case Zero:
		err = checkLength(len(src), 0)
		clear(dst)
	case Zstd:
		err = d.zstd.decode(dst, src)
	case Planes:
		err = d.decodePlanes(dst, src)
	default:
		return fmt.Errorf("%v needs a newer version of Cairn: %w", id, errors.ErrUnsupported)
	}
	if err != nil {
		// The cause is kept as text, so that an EOF from zstd cannot pass for an I/O error.
		return fmt.Errorf("%w: %v: %s", ErrCorrupt, id, err.Error())
	}
	return nil
}

func checkLength(have, want int) error {
	switch {
	case have < want:
		return errShort
	case have > want:
		return errLong
	}
	return nil
}

// IsZero reports whether every byte of b is zero.
func IsZero(b []byte) bool { return len(b) == 0 || b[0] == 0 && isConstant(b) }

// isConstant reports whether b, which is not empty, repeats one byte. It
// compares b with itself a cache line further on.
func isConstant(b []byte) bool {
	const line = 64
	head := b[:min(len(b), line)]
	return bytes.Count(head, b[:1]) == len(head) && bytes.Equal(b[len(head):], b[:len(b)-len(head)])
}

// scratch returns n bytes of *buf, with any content, growing it if need be.
func scratch(buf *[]byte, n int) []byte {
	if cap(*buf) < n {
		*buf = make([]byte, max(n, 2*cap(*buf)))
	}
	return (*buf)[:n]
}
