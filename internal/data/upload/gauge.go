package upload

import (
	"sync"
	"time"
)

// gauge measures how fast one CPU produces stored bytes, and how fast the link carries them.
// Compressing pays only while the link is the slower of the two.
type gauge struct {
	mu          sync.Mutex
	codec, link speed
	carried     int       // stored bytes, in all
	inFlight    int       // blocks
	since       time.Time // when inFlight last changed
}

// speed is a moving average over about the last window bytes.
type speed struct{ bytes, seconds float64 }

const window = 256 << 20

func (s *speed) add(bytes int, d time.Duration) {
	fade := window / float64(window+bytes)
	s.bytes = s.bytes*fade + float64(bytes)
	s.seconds = s.seconds*fade + d.Seconds()
}

func (g *gauge) encoded(stored int, d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.codec.add(stored, d)
}

func (g *gauge) blockStarted() { g.updateLink(1, 0) }

func (g *gauge) blockFinished(stored int) { g.updateLink(-1, stored) }

// updateLink changes the number of blocks in flight. Time counts against the link only while
// there is one.
func (g *gauge) updateLink(blocks, stored int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if g.inFlight > 0 {
		g.link.add(stored, now.Sub(g.since))
	}
	g.since = now
	g.inFlight += blocks
	g.carried += stored
}

// codecKeepsUp reports whether so many CPUs outrun the link, or too little has been sent to
// tell. It wants a margin, because a codec that holds the link back also makes the link look
// slower, and takes CPU time from it.
func (g *gauge) codecKeepsUp(cpus int) bool {
	const margin, warmUp = 3, 16 << 20
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.carried < warmUp || float64(cpus)*g.codec.bytes*g.link.seconds >= margin*g.link.bytes*g.codec.seconds
}
