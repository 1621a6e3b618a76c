package drain

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// loss is a run of saves that can never be whole.
type loss struct {
	From    int64 `json:"from"`
	Through int64 `json:"through"`
	// LocalOnly says that it covers local-only saves too.
	LocalOnly bool          `json:"local_only,omitempty"`
	Why       *fault.Remote `json:"why"`
	Routine   bool          `json:"routine,omitempty"` // as in catalog.Skip
}

func lossOf(e *entry, why error) loss {
	return loss{From: e.ID.Seq, Through: e.ID.Seq, LocalOnly: e.LocalOnly, Why: fault.ToRemote(why), Routine: errors.Is(why, errDropped)}
}

func (o loss) covers(e *entry) bool {
	return o.From <= e.ID.Seq && e.ID.Seq <= o.Through && (o.LocalOnly || !e.LocalOnly)
}

func (o loss) name() string { return fmt.Sprintf("%d-%d-%t", o.From, o.Through, o.LocalOnly) }

// lossDir names the directory of the losses that are reported while a catalog
// stands, so that rank 0 never lists old ones.
func lossDir(cat *catalog.Catalog) string { return "lost-" + progress(cat) }

// nextLoss returns the run of saves around the next one that this rank will not
// upload, if it has lost that one.
func (l *Ledger) nextLoss(rank int) (loss, bool) {
	next := l.next()
	if next == nil || next.state != lost {
		return loss{}, false
	}
	o := lossOf(next, fmt.Errorf("rank %d: %w", rank, next.why))
	if next.LocalOnly {
		return o, true
	}
	o.From = 1
	for _, e := range l.open {
		switch {
		case e.LocalOnly:
		case e.state == lost:
			o.Through = max(o.Through, e.ID.Seq)
		case next.ID.After(e.ID):
			o.From = e.ID.Seq + 1
		default:
			return o, true
		}
	}
	return o, true
}

// skipFor returns the change to the catalog that abandons a loss and nothing else.
// It stops at rank 0's own last save, since what it has not made it cannot spare.
func (l *Ledger) skipFor(o loss) catalog.Skip {
	l.mu.Lock()
	defer l.mu.Unlock()
	skip := catalog.Skip{Through: l.id(min(o.Through, l.lastSeq())), Why: o.Why, Routine: o.Routine}
	for _, e := range l.open {
		if !e.ID.After(skip.Through) && e.state != lost && !o.covers(e) {
			skip.Spared = append(skip.Spared, e.ID)
		}
	}
	return skip
}

// reportLosses tells rank 0 when the next save is one that this rank has lost.
func (d *Drainer) reportLosses(ctx context.Context) {
	l, g := d.Ledger, d.Group
	g.Patience = wait.Forever
	for reported := ""; ; {
		var o loss
		var name string
		if l.await(ctx, func() (found bool) {
			if o, found = l.nextLoss(g.Rank); found {
				name = lossDir(l.cat) + "/" + o.name()
			}
			return found && name != reported && l.fatal == nil
		}) != nil || group.Post(ctx, g, name, o) != nil {
			return
		}
		reported = name
		d.Poke()
	}
}
