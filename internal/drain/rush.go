package drain

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
)

// rush is a save that all ranks have agreed to upload ahead of its turn, even
// if it is local-only. It lapses, so that a rank which never heard of it cannot
// hold the others up for good.
type rush struct {
	id    format.ID
	until time.Time
}

// Rush puts a save first until the given time.
func (l *Ledger) Rush(id format.ID, until time.Time) { l.update(func() { l.rush = rush{id, until} }) }

// AwaitStep waits until a save of at least this step is written.
func (l *Ledger) AwaitStep(ctx context.Context, step int64) error {
	return l.await(ctx, func() bool { return l.stats.Saves > 0 && l.stats.LocalStep >= step })
}

// Estimate is how long this rank would take to upload a save.
type Estimate struct {
	ID     format.ID     `json:"id"`
	Alone  time.Duration `json:"alone"`   // if it went first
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
	var estimates []Estimate
	var queued time.Duration
	for _, e := range l.open {
		if e.state != held {
			continue
		}
		bytes := e.size
		if e.stored {
			bytes = 0
		} else if e == d.sending {
			bytes = left
		}
		estimate := Estimate{ID: e.ID, Alone: time.Duration(float64(bytes) * secondsPerByte * float64(time.Second)), InTurn: -1}
		if !e.LocalOnly {
			queued += estimate.Alone
			estimate.InTurn = queued
		}
		estimates = append(estimates, estimate)
	}
	return estimates
}
