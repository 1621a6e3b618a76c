package codec

import "github.com/klauspost/compress/zstd"

const (
	// zstdWindow is the format's largest window, and the most that the encoder
	// puts in one frame. It bounds the memory of both sides.
	zstdWindow = 1 << 20
	// zstdSample is how much is tried first of a chunk that looks random.
	zstdSample = 16 << 10
)

type zstdEncoder struct {
	enc *zstd.Encoder
	buf []byte
}

// encodeChunk writes src to dst as frames, and reports whether they fit.
func (z *zstdEncoder) encodeChunk(dst, src []byte) (n int, ok bool) {
	// Evenly spread bytes can still repeat, which only a trial shows.
	if len(src) > 4*zstdSample && !skewed(src, 1) {
		if _, ok := z.frame(src[len(src)/2:][:zstdSample], zstdSample-1); !ok {
			return 0, false
		}
	}
	for len(src) > 0 {
		part := src[:min(len(src), zstdWindow)]
		frame, ok := z.frame(part, len(dst)-n)
		if !ok {
			return 0, false
		}
		n += copy(dst[n:], frame)
		src = src[len(part):]
	}
	return n, true
}

// frame compresses src, and reports whether that took at most limit bytes. The
// frame is valid until the next call.
func (z *zstdEncoder) frame(src []byte, limit int) (frame []byte, ok bool) {
	if z.enc == nil {
		enc, err := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithAllLitEntropyCompression(true), // quantised weights have no matches
			zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindow),
			zstd.WithLowerEncoderMem(true),
			zstd.WithEncoderCRC(false))
		if err != nil {
			return nil, false // storing the plain bytes is always right
		}
		z.enc = enc
	}
	frame = z.enc.EncodeAll(src, scratch(&z.buf, z.enc.MaxEncodedSize(len(src)))[:0])
	return frame, len(frame) <= limit
}

type zstdDecoder struct {
	dec *zstd.Decoder
}

// decode fills dst from the frames in src.
func (z *zstdDecoder) decode(dst, src []byte) error {
	if z.dec == nil {
		dec, err := zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(zstdWindow),
			zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return err
		}
		z.dec = dec
	}
	out, err := z.dec.DecodeAll(src, dst[:0:len(dst)])
	if err != nil {
		return err
	}
	if len(out) > 0 && len(out) == len(dst) && &out[0] != &dst[0] {
		copy(dst, out) // the library may have moved to a buffer with slack
	}
	return checkLength(len(out), len(dst))
}
