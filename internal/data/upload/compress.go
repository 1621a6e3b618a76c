package upload

import (
	"sync"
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
	Auto Compression = iota
	On
	Off
)

type encoder struct {
	codec.Encoder
	scratch []byte
}

// encode rewrites a batch's plain bytes, in place, as they are to be stored.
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
		in, out = in+len(plain), out+n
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

// shouldCompress decides for one batch. The first of each shard always is, so
// that the codec's measured speed stays current.
func (u *Uploader) shouldCompress(first bool) bool {
	if u.cfg.Compression != Auto {
		return u.cfg.Compression == On
	}
	return first || u.gauge.codecKeepsUp(u.cfg.CPUs)
}

// gauge compares what the codec can produce with what the link carries.
type gauge struct {
	mu          sync.Mutex
	codec, link speed
	carried     int
	inFlight    int
	since       time.Time
}

// speed is a moving average over about the last window bytes.
type speed struct{ bytes, seconds float64 }

const window = 256 << 20

func (s *speed) add(bytes int, d time.Duration) {
	fade := window / float64(window+bytes)
	s.bytes, s.seconds = s.bytes*fade+float64(bytes), s.seconds*fade+d.Seconds()
}

func (g *gauge) encoded(stored int, d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.codec.add(stored, d)
}

// The link's clock runs only while it has something to carry.
func (g *gauge) depart() { g.move(1, 0) }

func (g *gauge) arrive(stored int) { g.move(-1, stored) }

func (g *gauge) move(parts, stored int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if g.inFlight > 0 {
		g.link.add(stored, now.Sub(g.since))
	}
	g.inFlight, g.since, g.carried = g.inFlight+parts, now, g.carried+stored
}

// codecKeepsUp wants a margin, because a codec that holds the link back also
// makes it look slower, and takes CPU from it.
func (g *gauge) codecKeepsUp(cpus int) bool {
	const margin, warmUp = 3, 16 << 20
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.carried < warmUp || float64(cpus)*g.codec.bytes*g.link.seconds >= margin*g.link.bytes*g.codec.seconds
}
