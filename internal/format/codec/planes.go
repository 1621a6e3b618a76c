package codec

const (
	// blockElements is part of the format. A block and its planes fit in a
	// core's L2 cache, and each block's codes follow the local statistics.
	blockElements = 1 << 16
	maxWidth      = 8
)

// The flags in the first byte of a block.
const (
	blockSparse  = 1 << 0 // a bitmap stands in for the zero elements
	blockRotated = 1 << 1 // the top 16 bits of each element are rotated left by one
)

// The first byte of a plane.
const (
	planeRaw      = 0
	planeConstant = 1
	planeHuffman  = 2
	planeZstd     = 3
)

// rotation returns by how many bits a block's elements are rotated.
func rotation(flags byte) int { return int(flags & blockRotated / blockRotated) }

// carve returns width planes of count bytes from *buf. Gaps between them keep
// the same offset in each out of the same cache set.
func carve(buf *[]byte, count, width int) (planes [maxWidth][]byte) {
	pitch := count + 320
	all := scratch(buf, pitch*width)
	for i := range width {
		planes[i] = all[i*pitch:][:count]
	}
	return planes
}
