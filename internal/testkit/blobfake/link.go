package blobfake

import (
	"io"
	"time"
)

// Link shapes the network. A zero field sets no limit.
type Link struct {
	Latency   time.Duration // added to every request
	ConnRate  int64         // bytes a second on one connection
	TotalRate int64         // bytes a second on all, in both directions together
}

// SetLink changes the link for later requests.
func (s *Server) SetLink(link Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = link
}

// step is how much moves at a time: a few milliseconds' worth.
func (l Link) step() int64 {
	step := int64(4 << 20)
	if l.ConnRate > 0 {
		step = min(step, l.ConnRate/200)
	}
	if l.TotalRate > 0 {
		step = min(step, l.TotalRate/1000)
	}
	return max(step, 512)
}

// slack is how far behind the clock a schedule may fall and still catch up, so
// that oversleeping costs no bandwidth.
const slack = 20 * time.Millisecond

// pace waits until the link would have carried n more bytes.
func (x *exchange) pace(n int64) {
	if x.link.ConnRate == 0 && x.link.TotalRate == 0 {
		return
	}
	now := time.Now()
	floor := now.Add(-slack)
	if x.due.IsZero() {
		x.due, floor = now, now
	}
	book := func(busy time.Time, rate int64) time.Time {
		if busy.Before(floor) {
			busy = floor
		}
		return busy.Add(time.Duration(n * int64(time.Second) / rate))
	}
	var wait time.Duration
	if rate := x.link.ConnRate; rate > 0 {
		x.due = book(x.due, rate)
		wait = x.due.Sub(now)
	}
	if s, rate := x.server, x.link.TotalRate; rate > 0 {
		s.mu.Lock()
		s.busy = book(s.busy, rate)
		wait = max(wait, s.busy.Sub(now))
		s.mu.Unlock()
	}
	x.sleep(wait)
}

// transfer passes buf to move in steps, at the link's pace and with the faults
// of a body. It adds the bytes to count, if that is not nil.
func (x *exchange) transfer(buf []byte, count *int64, move func([]byte) (int, error)) {
	for len(buf) > 0 {
		n := min(int64(len(buf)), x.link.step())
		if f := &x.fault; f.Stall > 0 || f.Cut {
			if x.moved < f.After {
				n = min(n, f.After-x.moved)
			} else {
				x.breakOff()
			}
		}
		x.pace(n)
		// Counted first, so that a client that has the bytes sees them counted.
		if count != nil {
			x.server.mu.Lock()
			*count += n
			x.server.mu.Unlock()
		}
		if _, err := move(buf[:n]); err != nil {
			x.hangUp()
		}
		buf, x.moved = buf[n:], x.moved+n
	}
}

func (x *exchange) breakOff() {
	x.flush()
	x.sleep(x.fault.Stall)
	x.fault.Stall = 0
	if x.fault.Cut {
		x.hangUp()
	}
}

func (x *exchange) receive(buf []byte) {
	x.transfer(buf, &x.server.stats.BytesReceived, func(p []byte) (int, error) { return io.ReadFull(x.r.Body, p) })
}

func (x *exchange) send(buf []byte, count *int64) {
	x.transfer(buf, count, func(p []byte) (int, error) {
		defer x.flush()
		return x.w.Write(p)
	})
}
