package format

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"
	"unsafe"
)

// encoder appends the primitives that all sections are made of.
type encoder []byte

func (e *encoder) uint(n int)    { *e = binary.AppendUvarint(*e, uint64(n)) }
func (e *encoder) int(n int)     { *e = binary.AppendVarint(*e, int64(n)) }
func (e *encoder) fixed(n int64) { *e = binary.LittleEndian.AppendUint64(*e, uint64(n)) }
func (e *encoder) sum(s Sum)     { *e = append(*e, s[:]...) }

func (e *encoder) id(id ID) {
	e.uint(int(id.Generation))
	e.uint(int(id.Seq))
}

func (e *encoder) bool(b bool) {
	if b {
		e.uint(1)
	} else {
		e.uint(0)
	}
}

func (e *encoder) string(s string) {
	e.uint(len(s))
	*e = append(*e, s...)
}

// uints omits the length, which the reader knows.
func (e *encoder) uints(ns []int) {
	for _, n := range ns {
		e.uint(n)
	}
}

func (e *encoder) strings(m map[string]string) { encodeMap(e, m, e.string) }

func encodeMap[V string | float64](e *encoder, m map[string]V, value func(V)) {
	e.uint(len(m))
	if len(m) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		e.string(key)
		value(m[key])
	}
}

// decoder reads what encoder wrote. After the first failure it returns zeros,
// so callers check once, with finish.
type decoder struct {
	rest  string // decoded strings share its memory
	err   error
	arena []int // see alloc
}

func newDecoder(data []byte) *decoder { return &decoder{rest: string(data)} }

// newSharingDecoder spares a large section the copy. Data must not change while the decoder, or
// any string from it, is in use.
func newSharingDecoder(data []byte) *decoder {
	return &decoder{rest: unsafe.String(unsafe.SliceData(data), len(data))}
}

func (d *decoder) fail(why string) {
	if d.err == nil {
		d.err = corrupt(why)
	}
	d.rest = ""
}

// require fails unless ok.
func (d *decoder) require(ok bool, why string) {
	if !ok {
		d.fail(why)
	}
}

func (d *decoder) check(err error) {
	if err != nil {
		d.fail(err.Error())
	}
}

func (d *decoder) finish() error {
	d.require(d.rest == "", "a section has bytes left over")
	return d.err
}

func (d *decoder) take(n int) string {
	if n > len(d.rest) {
		d.fail("a section ends early")
		return ""
	}
	s := d.rest[:n]
	d.rest = d.rest[n:]
	return s
}

func (d *decoder) varint() uint64 {
	if d.rest != "" && d.rest[0] < 0x80 { // Most numbers are this small.
		n := d.rest[0]
		d.rest = d.rest[1:]
		return uint64(n)
	}
	// The conversion does not allocate, because its result is short and does not escape.
	n, size := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		d.fail("a number is malformed")
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// maxNumber keeps sums of stored numbers far from overflow.
const maxNumber = 1<<62 - 1

func (d *decoder) uint(limit int) int {
	n := d.varint()
	if limit < 0 || n > uint64(limit) {
		d.fail("a number is over its limit")
		return 0
	}
	return int(n)
}

// int reads a signed number, which is stored in zigzag form as binary.AppendVarint writes it.
func (d *decoder) int(limit int) int {
	n := d.uint(2 * limit)
	return n>>1 ^ -(n & 1)
}

// count reads the length of a list whose items take at least itemSize bytes.
func (d *decoder) count(limit, itemSize int) int { return d.uint(min(limit, len(d.rest)/itemSize)) }

func (d *decoder) bool() bool              { return d.uint(1) == 1 }
func (d *decoder) string(limit int) string { return d.take(d.uint(limit)) }
func (d *decoder) id() ID                  { return ID{int64(d.uint(maxNumber)), int64(d.uint(maxNumber))} }

func (d *decoder) sum() (s Sum) {
	copy(s[:], d.take(len(s)))
	return s
}

func (d *decoder) fixed() int64 {
	var b [8]byte
	copy(b[:], d.take(len(b)))
	return int64(binary.LittleEndian.Uint64(b[:]))
}

func (d *decoder) float() float64 { return math.Float64frombits(uint64(d.fixed())) }

// alloc returns n zeros. It cuts them from a larger allocation, because a layout has three
// short slices for each part.
func (d *decoder) alloc(n int) []int {
	if n > len(d.arena) || d.arena == nil {
		d.arena = make([]int, n+min(len(d.rest), 1024))
	}
	ns := d.arena[:n:n]
	d.arena = d.arena[n:]
	return ns
}

func (d *decoder) uints(n, limit int) []int {
	ns := d.alloc(n)
	for i := range ns {
		ns[i] = d.uint(limit)
	}
	return ns
}

// strings returns a map that shares no memory with the section.
func (d *decoder) strings(limit int) map[string]string {
	return decodeMap(d, limit, func() string { return strings.Clone(d.string(limit)) })
}

func decodeMap[V string | float64](d *decoder, limit int, value func() V) map[string]V {
	var m map[string]V
	for n := d.count(limit, 2); n > 0 && d.err == nil; n-- {
		if m == nil {
			m = map[string]V{}
		}
		key := strings.Clone(d.string(len(d.rest)))
		m[key] = value()
	}
	return m
}
