package spot

import (
	"math/rand/v2"
	"time"
)

// The service takes five requests a second from a machine, which other programs need too. The
// ranks on a machine do not know of each other, and any one that hears a notice stops them all. So
// they take turns by the clock as if up to eight shared it, and together ask twice a second.
const (
	turnLength   = time.Second / 2
	ranksPerNode = 8

	// A rank that is throttled all the same asks less often for a while, and at another moment.
	longestRound = 8 * time.Second
	throttledFor = time.Minute
)

// turns says when one rank may ask.
type turns struct {
	usual, round time.Duration // between its requests
	offset       time.Duration // into each round
	throttledAt  time.Time
}

func newTurns(rank, world int) *turns {
	round := time.Duration(min(max(world, 2), ranksPerNode)) * turnLength
	return &turns{usual: round, round: round, offset: time.Duration(rank%ranksPerNode) * turnLength}
}

// untilNext returns how long it is to the rank's next turn.
func (t *turns) untilNext() time.Duration {
	now := time.Now()
	return now.Add(-t.offset).Truncate(t.round).Add(t.offset + t.round).Sub(now)
}

// record takes the outcome of a turn into account.
func (t *turns) record(throttled bool) {
	switch {
	case throttled:
		t.round = min(2*t.round, longestRound)
		t.offset, t.throttledAt = rand.N(t.round), time.Now()
	case time.Since(t.throttledAt) > throttledFor:
		t.round = t.usual
	}
}
