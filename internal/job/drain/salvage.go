package drain

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/run/salvage"
)

// Salvage is this rank's part in committing what the last job left, while this job runs. It
// keeps trying until the job can commit nothing more, or ctx ends.
func (d *Drainer) Salvage(ctx context.Context, s *salvage.Salvager, first salvage.Task) (salvage.Report, error) {
	ctx, done := d.While(ctx, (*ledger.Ledger).Err)
	defer done()
	defer d.Poke()
	report, err := s.RunInBackground(ctx, first, func(task salvage.Task, err error) error {
		if ctx.Err() != nil {
			return err
		}
		var giveUp bool
		d.Update(func(l *ledger.Ledger) { giveUp = l.EndSalvageTry(err, errors.Is(err, spool.ErrUnreadable)) })
		if giveUp && !task.MustCommit {
			return fmt.Errorf("%w: %w", fault.ErrAbandoned, err)
		}
		return err
	})
	if ctx.Err() == nil {
		d.Update(func(l *ledger.Ledger) { l.EndSalvageTry(err, false) })
	}
	return report, err
}
