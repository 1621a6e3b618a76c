package codec

import (
	"cmp"
	"math/bits"
	"slices"
)

// The Huffman coder is our own because huff0's encoder and histogram alone take
// about the time allowed for a whole chunk, and because exponents have such
// short codes that one table look-up can decode several.
const (
	maxCodeBits = 11 // so that five codes and a partial byte fit in a word
	streams     = 4  // independent, so that a CPU decodes them side by side
)

// A round is the work done on a stream between two accesses to its memory: five
// codes written, or five table look-ups.
const (
	roundCodes = 5
	roundBytes = (roundCodes*maxCodeBits + 7) / 8 // most that it advances in the stream
	roundYield = roundCodes * entryBytes          // most that it decodes
)

// codeLengths holds the length of each byte's code, or 0 if it has none.
type codeLengths [256]uint8

// streamOf returns the part of plane that stream i codes.
func streamOf(plane []byte, i int) []byte {
	return plane[len(plane)*i/streams : len(plane)*(i+1)/streams]
}

// canonical assigns codes in order of length, then of byte value. They are
// bit-reversed, since a stream fills each byte from its lowest bit.
func (l *codeLengths) canonical(codes *[256]uint64) {
	var next [maxCodeBits + 2]uint16
	for _, n := range l {
		if n > 0 {
			next[n+1]++
		}
	}
	for n := 2; n <= maxCodeBits; n++ {
		next[n] = (next[n-1] + next[n]) << 1
	}
	for b, n := range l {
		if n > 0 {
			codes[b] = uint64(bits.Reverse16(next[n]) >> (16 - n))
			next[n]++
		}
	}
}

// build chooses lengths for counts, of which at least two are not zero, and
// which add up to total.
func (l *codeLengths) build(counts *[256]uint32, total int) {
	var buf [256]uint32
	leaves := buf[:0] // count<<8 | byte, rarest first
	for b, c := range counts {
		if c > 0 {
			leaves = append(leaves, c<<8|uint32(b))
		}
	}
	slices.Sort(leaves)
	clear(l[:])
	// Overstating the rarest counts flattens the tree; at worst, down to 8 levels.
	for floor := cmp.Or(uint32(total)>>maxCodeBits, 1); ; floor *= 2 {
		longest := l.tree(leaves, floor)
		if longest <= maxCodeBits {
			return
		}
	}
}

// tree sets the lengths by Huffman's algorithm, on counts that are raised to floor, and returns
// the longest. The leaves are sorted, and inner nodes are made in order of weight, so the
// lightest node is always the next leaf or the next inner node.
func (l *codeLengths) tree(leaves []uint32, floor uint32) (longest uint8) {
	var (
		weight [511]uint32
		parent [511]uint16
		depth  [511]uint8
	)
	n := len(leaves)
	for i, leaf := range leaves {
		weight[i] = max(leaf>>8, floor)
	}
	root := 2*n - 2
	for leaf, inner, node := 0, n, n; node <= root; node++ {
		for range 2 {
			child := inner
			if leaf < n && (inner == node || weight[leaf] <= weight[inner]) {
				child = leaf
				leaf++
			} else {
				inner++
			}
			weight[node] += weight[child]
			parent[child] = uint16(node)
		}
	}
	for i := root - 1; i >= 0; i-- {
		depth[i] = depth[parent[i]] + 1
	}
	for i, leaf := range leaves {
		l[byte(leaf)] = depth[i]
	}
	return slices.Max(depth[:n])
}
