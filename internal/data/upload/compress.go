package upload

import (
	"time"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/shard"
)

// Compression says when to compress.
type Compression uint8

// The settings.
const (
	Auto Compression = iota // while the CPUs can compress faster than the link carries
	On
	Off
)

// encoder is the scratch space for compressing one batch.
type encoder struct {
	codec.Encoder
	scratch []byte
}

// encode rewrites a batch's plain bytes, in place, as they are to be stored, and records each
// chunk's codec and stored size.
func (u *Uploader) encode(feed *pack.Feed, batch *pack.Batch, data []byte, compress bool) []byte {
	if !compress {
		for _, c := range batch.Chunks {
			c.Codec, c.Stored = codec.Raw, c.Plain
		}
		return data
	}
	e := <-u.encoders
	defer func() { u.encoders <- e }()
	start := time.Now()
	in, out := 0, 0
	for _, c := range batch.Chunks {
		plain := data[in : in+int(c.Plain)]
		e.scratch = pool.Grow(e.scratch, len(plain))
		n, id := e.Encode(e.scratch, plain, KindOf(feed.DTypes[c.Part]))
		if id != codec.Raw {
			copy(data[out:], e.scratch[:n])
		} else if out != in {
			copy(data[out:], plain)
		}
		c.Codec, c.Stored = id, int32(n)
		in += len(plain)
		out += n
	}
	u.gauge.encoded(out, time.Since(start))
	return data[:out]
}

// KindOf tells the codec what a tensor's bytes are.
func KindOf(dtype shard.DType) codec.Kind {
	switch dtype {
	case shard.F16:
		return codec.F16
	case shard.BF16:
		return codec.BF16
	case shard.F32, shard.C64:
		return codec.F32
	case shard.F64, shard.C128:
		return codec.F64
	case shard.F8E4M3, shard.F8E4M3FNUZ:
		return codec.F8E4M3
	case shard.F8E5M2, shard.F8E5M2FNUZ:
		return codec.F8E5M2
	}
	return codec.Bytes
}

// shouldCompress decides for one batch. With Auto, the first batch of each shard is always
// compressed, so that the codec's measured speed stays current.
func (u *Uploader) shouldCompress(first bool) bool {
	if u.cfg.Compression != Auto {
		return u.cfg.Compression == On
	}
	return first || u.gauge.codecKeepsUp(u.cfg.CPUs)
}
