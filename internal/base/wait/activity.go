package wait

import "sync/atomic"

// Activity shows whether a process is moving bytes, so that others can go on waiting for it.
// Count only work that gets somewhere: bytes that a retry sends again would keep a wait going
// for ever. It is safe for concurrent use. The zero value is ready, and nil counts nothing.
type Activity struct {
	bytes atomic.Int64
	paced atomic.Int64 // how many transfers are waiting for a bandwidth cap
}

// Add counts n more bytes.
func (a *Activity) Add(n int) {
	if a != nil {
		a.bytes.Add(int64(n))
	}
}

// Pace calls admit, which waits for a bandwidth cap. A transfer that waits for its cap is going
// as fast as it may, so all of that time counts as movement.
func (a *Activity) Pace(admit func() error) error {
	if a != nil {
		a.paced.Add(1)
		defer a.paced.Add(-1)
	}
	return admit()
}

// Since reports whether bytes have moved since the call that returned mark, and returns the
// mark for the next call. The first mark is zero.
func (a *Activity) Since(mark int64) (next int64, moved bool) {
	if a == nil {
		return 0, false
	}
	next = a.bytes.Load()
	return next, next != mark || a.paced.Load() > 0
}
