package drain

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
)

// stopping is the part of the ledger that changes the order of uploads when time
// is short.
type stopping struct {
	// rushed is a save that all ranks have agreed to upload ahead of its turn, even
	// if it is local-only. That lapses, so that a rank which never heard of it cannot
	// hold the others up for good.
	rushed      format.ID
	rushedUntil time.Time
	alone       bool  // a stop cannot be agreed on, so this rank uploads all that it holds
	overdue     error // the stop's deadline has passed, and still it is not agreed on
}

// target returns the save that is being rushed, or the zero id.
func (l *Ledger) target() format.ID {
	if time.Now().Before(l.rushedUntil) {
		return l.rushed
	}
	return format.ID{}
}

// Rush puts a save first, but for those that must be kept, until the given time.
// It follows an agreement of all ranks, so it undoes GoAlone and Expire. The zero
// id rushes nothing.
func (l *Ledger) Rush(id format.ID, until time.Time) {
	l.update(func() { l.stopping = stopping{rushed: id, rushedUntil: until} })
}

// GoAlone has this rank upload every save that it holds without waiting for the
// others, so that a later salvage needs only the disks of the ranks that are stuck.
func (l *Ledger) GoAlone() { l.update(func() { l.alone = true }) }

// Expire ends the waits for other ranks, since the job's time is up.
func (l *Ledger) Expire(why error) { l.update(func() { l.overdue = why }) }

// AwaitStep waits until a save of at least this step is written.
func (l *Ledger) AwaitStep(ctx context.Context, step int64) error {
	return l.await(ctx, func() bool { return l.stats.Saves > 0 && l.stats.LocalStep >= step })
}

// Estimate is how long this rank would take to upload a save, with those that go
// before it.
type Estimate struct {
	ID     format.ID     `json:"id"`
	Rushed time.Duration `json:"rushed"`
	InTurn time.Duration `json:"in_turn"` // as things stand; negative if never
}

// Estimates covers the unsettled saves that this rank holds, oldest first.
// Until it has seen any bytes move, it takes uploads to be instant.
func (d *Drainer) Estimates() []Estimate {
	l := d.Ledger
	total, left := d.Uploader.Progress()
	l.mu.Lock()
	defer l.mu.Unlock()
	secondsPerByte := d.secondsPerByte
	if d.sending != nil && total > left {
		secondsPerByte = max(secondsPerByte, time.Since(d.sendingSince).Seconds()/float64(total-left))
	}
	held := saves(l.held())
	timeTo := func(id, target format.ID) time.Duration {
		var bytes int64
		for _, e := range l.entries(order.Queue(held, target)) {
			if e == d.sending {
				bytes += left
			} else if !e.stored {
				bytes += e.size
			}
			if e.ID == id {
				return time.Duration(float64(bytes) * secondsPerByte * float64(time.Second))
			}
		}
		return -1
	}
	var estimates []Estimate
	for _, s := range held {
		estimates = append(estimates, Estimate{ID: s.ID, Rushed: timeTo(s.ID, s.ID), InTurn: timeTo(s.ID, format.ID{})})
	}
	return estimates
}
