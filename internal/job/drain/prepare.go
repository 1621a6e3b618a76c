package drain

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/tier"
)

// forecast is the likely size of the next shard. Each has a higher number than the last, so
// that it is prepared for only once.
type forecast struct {
	number int
	size   int64
}

// Expect says how large the next shard is likely to be, so that a file can be made ready for it.
func (d *Drainer) Expect(size int64) {
	d.Update(func(*ledger.Ledger) { d.forecast = forecast{d.forecast.number + 1, size} })
}

// prepareLoop makes a blank whenever the next save would need a new file. It works only while
// no save needs the disk, and gives up for good on a disk that has no room to spare.
func (s *spoolDestination) prepareLoop(ctx context.Context) {
	worthwhile := 4 * int64(s.Buffers.Size())
	for last := (forecast{}); ; {
		next, err := await(ctx, s.d, func(l *ledger.Ledger) (forecast, bool) {
			next := s.d.forecast
			return next, next != last && next.size >= worthwhile && s.wantsBlank(l)
		})
		if err != nil {
			return
		}
		last = next
		err = s.prepare(ctx, next.size)
		if err != nil {
			s.d.cfg.Logger.Debug("no file is ready for the next save", "because", err)
		}
		if errors.Is(err, tier.ErrNoSpace) {
			return
		}
	}
}

func (s *spoolDestination) wantsBlank(l *ledger.Ledger) bool {
	if !l.BetweenSaves() {
		return false
	}
	victim, found := s.victim(l)
	return found && victim == spool.File{}
}

func (s *spoolDestination) prepare(ctx context.Context, size int64) error {
	ctx, done := s.d.While(ctx, func(l *ledger.Ledger) error {
		if !s.wantsBlank(l) {
			return context.Canceled
		}
		return nil
	})
	defer done()
	s.Buffers.Warm(ctx, size)
	return s.owner.Prepare(ctx, size, s.Buffers)
}
