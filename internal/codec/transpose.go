package codec

// split spreads elements of len(planes) bytes, at least 2, over the planes. The
// top 16 bits of each are first rotated left by one, which moves the sign out
// of the way and leaves a bfloat16's or float32's whole exponent in the last plane.
func split(planes [][]byte, src []byte) {
	splitFrom(planes, src, splitFast(planes, src))
}

func splitFrom(planes [][]byte, src []byte, done int) {
	width := len(planes)
	src = src[done*width:]
	for p, plane := range planes[:width-2] {
		for i := range plane[done:] {
			plane[done+i] = src[i*width+p]
		}
	}
	low, high := planes[width-2][done:], planes[width-1][done:]
	for i := range low {
		l, h := src[i*width+width-2], src[i*width+width-1]
		low[i], high[i] = l<<1|h>>7, h<<1|l>>7
	}
}

// merge undoes split.
func merge(dst []byte, planes [][]byte) {
	mergeFrom(dst, planes, mergeFast(dst, planes))
}

func mergeFrom(dst []byte, planes [][]byte, done int) {
	width := len(planes)
	dst = dst[done*width:]
	for p, plane := range planes[:width-2] {
		for i, b := range plane[done:] {
			dst[i*width+p] = b
		}
	}
	low, high := planes[width-2][done:], planes[width-1][done:]
	for i, l := range low {
		h := high[i]
		dst[i*width+width-2], dst[i*width+width-1] = l>>1|h<<7, h>>1|l<<7
	}
}
