package codec

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

var (
	errCode   = errors.New("code lengths do not form a complete prefix code")
	errStream = errors.New("a Huffman stream does not end where its size says")
)

// An entry is what some bits of a stream decode to: up to entryBytes bytes from
// the lowest up, their number in byte 6, and the bits they used in byte 7.
type entry uint64

const entryBytes = 6

func (e entry) count() int { return int(byte(e >> 48)) }
func (e entry) bits() int  { return int(e >> 56) }

type huffDecoder struct {
	lengths codeLengths
	// tables[1<<w:][:1<<w] is indexed by the next w bits of a stream.
	tables [2 << maxCodeBits]entry
}

// A cursor is the state of a stream that is being read.
type cursor struct {
	bit int // next to read, in the source of all streams
	out int // next to write, in the plane
	end int // of the stream's part of the plane
}

// decode fills plane from the start of src, and returns the rest of src.
func (h *huffDecoder) decode(plane, src []byte) (rest []byte, err error) {
	longest, src, err := h.readLengths(src)
	if err != nil {
		return nil, err
	}
	sizes, src, err := cut(src, 2*streams)
	if err != nil {
		return nil, err
	}
	var cursors [streams]cursor
	var ends [streams]int
	var in, out int
	for i := range cursors {
		cursors[i] = cursor{bit: 8 * in, out: out, end: out + len(streamOf(plane, i))}
		in += int(binary.LittleEndian.Uint16(sizes[2*i:]))
		ends[i] = in
		out = cursors[i].end
	}
	if in > len(src) {
		return nil, errShort
	}

	// A wider table decodes more at once, but a short plane does not repay building it.
	table := h.buildTable(max(longest, min(maxCodeBits, bits.Len(uint(len(plane)))-5)))
	decodeFast(plane, src, table, &cursors)
	for i, c := range cursors {
		end := h.decodeStream(plane[c.out:c.end], src, table, c.bit)
		if (end+7)/8 != ends[i] {
			return nil, errStream
		}
	}
	return src[in:], nil
}

func (h *huffDecoder) readLengths(src []byte) (longest int, rest []byte, err error) {
	span, src, err := cut(src, 2)
	if err != nil {
		return 0, nil, err
	}
	first, last := int(span[0]), int(span[1])
	if first >= last {
		return 0, nil, errCode
	}
	nibbles, rest, err := cut(src, (last-first+2)/2)
	if err != nil {
		return 0, nil, err
	}
	clear(h.lengths[:])
	covered := 0
	for i := range last - first + 1 {
		n := nibbles[i/2] >> (i % 2 * 4) & 15
		if n > 0 {
			covered += 1 << maxCodeBits >> n
		}
		h.lengths[first+i] = n
		longest = max(longest, int(n))
	}
	// With a complete code any bits decode to something, so the loops check nothing.
	if longest > maxCodeBits || covered != 1<<maxCodeBits {
		return 0, nil, errCode
	}
	return longest, rest, nil
}

// buildTable returns the table for width bits. An entry is one code followed by
// the entry for the remaining bits, so the tables are built from the narrowest up.
func (h *huffDecoder) buildTable(width int) []entry {
	var codes [256]uint64
	h.lengths.canonical(&codes)
	var buf [256]byte
	coded := buf[:0]
	for b, n := range &h.lengths {
		if n > 0 {
			coded = append(coded, byte(b))
		}
	}

	const byteBits = 1<<(8*entryBytes) - 1
	clear(h.tables[:2<<width])
	for w := 1; w <= width; w++ {
		table := h.tables[1<<w:][:1<<w]
		for _, b := range coded {
			n := int(h.lengths[b])
			if n > w {
				continue
			}
			head := entry(b) | 1<<48 | entry(n)<<56
			at, step := int(codes[b]), 1<<n
			for _, e := range h.tables[1<<(w-n):][:1<<(w-n)] {
				if e.count() == entryBytes { // full: give its last byte back
					e -= 1<<48 | entry(h.lengths[byte(e>>40)])<<56
				}
				table[at] = head + e<<8&byteBits + e&^byteBits
				at += step
			}
		}
	}
	return h.tables[1<<width:][:1<<width]
}

// decodeStream fills dst from src, starting at the given bit, and returns the
// bit after the last one used. That lies beyond src if the stream is corrupt.
func (h *huffDecoder) decodeStream(dst, src []byte, table []entry, bit int) int {
	mask := uint64(len(table) - 1)
	out := 0
	for out+roundYield+8 <= len(dst) {
		word := load(src, bit/8) >> (bit & 7)
		for range roundCodes {
			e := table[word&mask]
			binary.LittleEndian.PutUint64(dst[out:], uint64(e))
			out += e.count()
			bit += e.bits()
			word >>= e.bits() & 63
		}
	}
	for ; out < len(dst); out++ {
		b := byte(table[load(src, bit/8)>>(bit&7)&mask])
		dst[out] = b
		bit += int(h.lengths[b])
	}
	return bit
}
