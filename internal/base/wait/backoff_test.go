package wait

import (
	"testing"
	"time"
)

func TestBackoffGrowsToItsMaximumAndResets(t *testing.T) {
	b := Backoff{Min: 4 * time.Second, Max: 10 * time.Second}
	for range 2 {
		for _, seconds := range []time.Duration{4, 6, 9, 10, 10} {
			if got, least := b.Next(), seconds*time.Second; got < least || got > least*3/2 {
				t.Errorf("got %v, want %v and up to half as much again", got, least)
			}
		}
		b.Reset()
	}
}

func TestPollingRanksStayUnderAThousandRequestsASecond(t *testing.T) {
	for _, ranks := range []int{1, 64, 100_000} {
		b := PollBackoff(ranks)
		if delay := b.Next(); float64(ranks)/delay.Seconds() > 1000 {
			t.Errorf("%d ranks each poll every %v", ranks, delay)
		}
	}
}
