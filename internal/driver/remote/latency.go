package remote

import (
	"sync"
	"time"
)

// minPatience is the least that a read waits for bytes before it asks again. TCP
// resends a lost packet after 200 ms, and again after 400 more. Asking sooner makes
// the service send twice what was on its way, over a link that is already full.
const minPatience = 700 * time.Millisecond

// latency learns how long reads wait for bytes, the way TCP learns its
// retransmission timeout.
type latency struct {
	mu              sync.Mutex
	mean, deviation time.Duration
}

func (l *latency) observe(wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mean == 0 {
		l.mean, l.deviation = wait, wait/2
		return
	}
	l.deviation += ((wait - l.mean).Abs() - l.deviation) / 8
	l.mean += (wait - l.mean) / 8
}

// patience returns how long to wait for bytes. After that, a new request is likely
// to be quicker than the one under way.
func (l *latency) patience() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mean == 0 {
		return 2 * time.Second // allows for a first handshake
	}
	return max(minPatience, 2*l.mean+4*l.deviation)
}
