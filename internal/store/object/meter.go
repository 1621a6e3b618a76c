package object

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cairnckpt/cairn/internal/base/wait"
)

// Meter counts the bulk bytes that cross a link, and caps their rate.
type Meter struct {
	mu      sync.Mutex
	limiter *rate.Limiter // nil without a cap
	total   atomic.Int64
}

// NewMeter returns a meter capped at so many bytes a second, or not at all if
// that is zero.
func NewMeter(bytesPerSecond int64) *Meter {
	if bytesPerSecond <= 0 {
		return &Meter{}
	}
	burst := max(bytesPerSecond/20, 1)
	return &Meter{limiter: rate.NewLimiter(rate.Limit(bytesPerSecond), int(burst))}
}

// Admit waits until n more bytes may cross.
func (m *Meter) Admit(ctx context.Context, n int64) error {
	if m.limiter != nil {
		// The limiter grants at most a burst at a time. Reserving all of n under one
		// lock makes requests take their turns whole and in order.
		var delay time.Duration
		m.mu.Lock()
		for left := int(n); left > 0; left -= m.limiter.Burst() {
			delay = m.limiter.ReserveN(time.Now(), min(left, m.limiter.Burst())).Delay()
		}
		m.mu.Unlock()
		if err := wait.Sleep(ctx, delay); err != nil {
			return err
		}
	}
	m.total.Add(n)
	return nil
}

// Total returns the bytes admitted so far.
func (m *Meter) Total() int64 { return m.total.Load() }
