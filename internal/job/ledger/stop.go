package ledger

import (
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
)

// stopping is the part of the ledger that changes the order of uploads when time is short.
type stopping struct {
	// rushed is a save that all ranks have agreed to upload ahead of its turn, even if it
	// is local-only. The agreement runs out, so that a rank which never heard of it cannot
	// hold the others up for good.
	rushed      format.ID
	rushedUntil time.Time

	// These are set while the job is stopping and its ranks have not agreed what to upload.
	aloneAt, expiresAt time.Time
	stopAgreed         bool
}

var errStopExpired = fmt.Errorf("%w: the job was told to stop, and its ranks have not agreed how in the time given", fault.ErrTimeout)

// target returns the save that is being rushed, or the zero id.
func (l *Ledger) target() format.ID {
	if l.reached(l.rushedUntil) {
		return format.ID{}
	}
	return l.rushed
}

// Rush puts a save ahead of all but those that must commit, until the given time. All
// ranks must have agreed to that. The zero id rushes nothing.
func (l *Ledger) Rush(id format.ID, until time.Time) { l.rushed, l.rushedUntil = id, until }

// LimitRush gives an end to a rush that was begun with the zero time, and so has none.
func (l *Ledger) LimitRush(until time.Time) {
	if l.rushedUntil.IsZero() {
		l.rushedUntil = until
	}
}

// Stop records that the job has only so much time left. If its ranks have not agreed what
// to upload within a third of that, one of them is stuck. This rank then uploads all that
// it holds, so that a salvage needs only the stuck ranks' disks. When the time is up, it
// stops waiting for the others.
func (l *Ledger) Stop(left time.Duration) {
	if !l.stopAgreed {
		l.aloneAt, l.expiresAt = l.now.Add(left/3), l.now.Add(left)
	}
}

// AgreeStop records that the ranks have agreed what to upload before they stop.
func (l *Ledger) AgreeStop(rushed format.ID, until time.Time) {
	l.stopping = stopping{rushed: rushed, rushedUntil: until, stopAgreed: true}
}

// CheckRanksMayAnswer fails once there is no point in waiting for other ranks, because the
// job is fenced or its time to stop is up.
func (l *Ledger) CheckRanksMayAnswer() error {
	switch {
	case errors.Is(l.fatal, fault.ErrFenced):
		return l.fatal
	case l.reached(l.expiresAt):
		return errStopExpired
	}
	return nil
}

// Estimate is how long this rank would take to upload a save, with those that go
// before it.
type Estimate struct {
	ID     format.ID     `json:"id"`
	Rushed time.Duration `json:"rushed"`  // if the save is rushed
	InTurn time.Duration `json:"in_turn"` // if it is not; negative for never
}

// Estimates covers the pending saves that this rank holds, oldest first, given the bytes
// that the upload in progress has in all and has left. Until any bytes have moved, it
// takes uploads to be instant.
func (l *Ledger) Estimates(total, left int64) []Estimate {
	secondsPerByte := l.secondsPerByte
	if l.upload != nil && total > left {
		secondsPerByte = max(secondsPerByte, l.now.Sub(l.uploadBegan).Seconds()/float64(total-left))
	}
	held := saves(l.held())
	timeTo := func(id, target format.ID) time.Duration {
		var bytes int64
		for _, e := range l.entries(order.Queue(held, target)) {
			if e == l.upload {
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
