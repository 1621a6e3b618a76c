package ledger

import (
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/run/order"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Head is the save that is to commit next, as this rank sees it at one moment. Two heads
// are equal unless something has happened to the save between them.
type Head struct {
	order.Save
	Step   int64
	Stored bool // The store has this rank's shard.
	Lost   bool // This rank will never supply its shard.

	entry *entry
	state state
}

// Head returns the save that is to commit next. It reports false if none is waiting, or
// if the job can commit nothing more.
func (l *Ledger) Head() (Head, bool) {
	e := l.head()
	if e == nil || l.fatal != nil {
		return Head{}, false
	}
	return e.asHead(), true
}

func (e *entry) asHead() Head {
	h := Head{Save: e.Save, Stored: e.stored, Lost: e.state == lost, entry: e, state: e.state}
	if e.series != nil {
		h.Step = e.series.Step
	}
	return h
}

// Queued returns the saves that are waiting to commit, in the order of their turns.
func (l *Ledger) Queued() (queued []Head) {
	for _, e := range l.queue() {
		queued = append(queued, e.asHead())
	}
	return queued
}

// Loss is a range of saves that can never be whole, by their numbers. A rank reports one
// to rank 0, which abandons those saves.
type Loss struct {
	From    int64 `json:"from"`
	Through int64 `json:"through"`
	// LocalOnly says that the range covers local-only saves too.
	LocalOnly bool          `json:"local_only,omitempty"`
	Why       *fault.Remote `json:"why"`
	Routine   bool          `json:"routine,omitempty"` // as in catalog.Skip
}

// LossOf returns the loss of a single save.
func LossOf(s order.Save, why error) Loss {
	return Loss{From: s.ID.Seq, Through: s.ID.Seq, LocalOnly: s.LocalOnly, Why: fault.ToRemote(why), Routine: errors.Is(why, errDropped)}
}

// Covers reports whether a save is one of those that are lost.
func (o Loss) Covers(s order.Save) bool {
	return o.From <= s.ID.Seq && s.ID.Seq <= o.Through && (o.LocalOnly || !s.LocalOnly)
}

// Name is equal for losses of the same saves.
func (o Loss) Name() string { return fmt.Sprintf("%d-%d-%t", o.From, o.Through, o.LocalOnly) }

// NextLoss reports whether this rank has lost the head. The range then takes in the head's
// neighbours that it has lost too, so that one swap abandons them all.
func (l *Ledger) NextLoss() (Loss, bool) {
	head := l.head()
	if head == nil || head.state != lost || l.fatal != nil {
		return Loss{}, false
	}
	o := LossOf(head.Save, fmt.Errorf("rank %d: %w", l.cfg.Rank, head.why))
	if head.LocalOnly {
		return o, true
	}
	o.From = 1
	for _, e := range l.open {
		switch {
		case e.LocalOnly:
		case e.state == lost:
			o.Through = max(o.Through, e.ID.Seq)
		case head.ID.After(e.ID):
			o.From = e.ID.Seq + 1
		default:
			return o, true
		}
	}
	return o, true
}

// SkipFor returns the change to the catalog that abandons a loss and spares every other
// save. It stops at rank 0's own last save, because rank 0 cannot spare one that it has
// not made yet.
func (l *Ledger) SkipFor(o Loss) catalog.Skip {
	skip := catalog.Skip{Through: l.id(min(o.Through, l.lastSeq())), Why: o.Why, Routine: o.Routine}
	for _, e := range l.open {
		if !e.ID.After(skip.Through) && e.state != lost && !o.Covers(e.Save) {
			skip.Spared = append(skip.Spared, e.ID)
		}
	}
	return skip
}
