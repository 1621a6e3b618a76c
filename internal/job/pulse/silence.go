package pulse

import "time"

// longestLap is the most that one look adds to a silence.
const longestLap = 2 * renewEvery

// stopwatch measures silence: the time in which another rank could have been heard, and was not.
type stopwatch struct{ last time.Time }

// lap returns how much to add to a silence, after a look at the store that found nothing new.
//
// A rank that cannot read the store, or write its own beats, has no reason to think that others
// can. Such time is taken off, so that everybody starts afresh after an outage. A long gap
// between two looks counts only in part, because this rank may have been frozen with the rest.
func (w *stopwatch) lap(p *Pulse, readErr error) time.Duration {
	elapsed := time.Since(w.last)
	w.last = time.Now()
	overdue := time.Since(view(p, func() time.Time { return p.beatAt })) > beatEvery+renewEvery/2
	if readErr != nil || overdue {
		return -elapsed
	}
	return min(elapsed, longestLap)
}

// silence is how long one rank has been silent.
type silence time.Duration

// add applies a lap. Only a sign of life ends a silence that has become a death.
func (s *silence) add(lap time.Duration) {
	if !s.isDeath() {
		*s = max(*s+silence(lap), 0)
	}
}

func (s *silence) isDeath() bool { return time.Duration(*s) >= deadAfter }
