package remote

import (
	"testing"
	"time"
)

func TestPatienceFollowsLatency(t *testing.T) {
	var l latency
	for _, usual := range []time.Duration{time.Millisecond, time.Second, 20 * time.Millisecond} {
		for range 100 {
			l.observe(usual)
		}
		if got := l.patience(); got < max(minPatience, usual*3/2) || got > max(minPatience, 3*usual) {
			t.Errorf("patience is %v where replies take %v", got, usual)
		}
	}
}

func TestPatienceOutlastsAPacketThatIsLostTwice(t *testing.T) {
	const firstResend, secondResend = 200 * time.Millisecond, 400 * time.Millisecond
	var l latency
	l.observe(time.Millisecond)
	if got := l.patience(); got <= firstResend+secondResend {
		t.Errorf("patience is %v, which gives up a reply that TCP is still resending", got)
	}
}
