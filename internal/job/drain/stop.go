package drain

import (
	"context"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Evacuate has the ranks of a stopping job agree on the newest save that can commit by the
// deadline, and rushes it. The training loop gets a quarter of the time to save lastStep.
func (d *Drainer) Evacuate(ctx context.Context, lastStep int64, deadline time.Time) {
	d.pause(ctx, time.Until(deadline)/4, func(l *ledger.Ledger) bool {
		stats := l.Stats()
		return stats.Saves > 0 && stats.LocalStep >= lastStep
	})
	total, left := d.cfg.Uploader.Progress()
	own := View(d, func(l *ledger.Ledger) []ledger.Estimate { return l.Estimates(total, left) })
	g := d.cfg.Group
	g.Patience = wait.Forever
	id, err := group.Agree(ctx, g, "evacuate", own, func(ranks [][]ledger.Estimate) (format.ID, error) {
		return chooseRushed(ranks, time.Until(deadline)), nil
	})
	if err == nil {
		// An eviction can come later than its notice says, so a rush outlasts the deadline.
		d.Update(func(l *ledger.Ledger) { l.AgreeStop(id, deadline.Add(time.Minute)) })
	}
}

// chooseRushed returns the newest save that every rank holds and can upload in the time
// left. It returns the zero id if no save can, or if that one will commit in its turn anyway.
func chooseRushed(ranks [][]ledger.Estimate, left time.Duration) format.ID {
	left -= left / 5 // The commit takes time too, and estimates can be wrong.
	for _, candidate := range slices.Backward(ranks[0]) {
		rushed, inTurn := true, true
		for _, estimates := range ranks {
			i := slices.IndexFunc(estimates, func(e ledger.Estimate) bool { return e.ID == candidate.ID })
			rushed = rushed && i >= 0 && estimates[i].Rushed <= max(left, 0)
			inTurn = inTurn && rushed && 0 <= estimates[i].InTurn && estimates[i].InTurn <= left/2
		}
		if inTurn {
			break
		}
		if rushed {
			return candidate.ID
		}
	}
	return format.ID{}
}
