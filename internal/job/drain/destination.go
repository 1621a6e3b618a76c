package drain

import (
	"context"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Destination is where Save writes a shard: the spool, or the store if there is no spool.
type Destination interface {
	// Write returns once the shard would survive a power cut. It does not use the
	// caller's buffers after that.
	Write(ctx context.Context, s Shard) error
	// Release frees what was kept only for later writes. The drainer's loops must have
	// stopped, and no write may be in progress.
	Release()
	// noteFloor is told of each higher floor before any caller can hear of it.
	noteFloor(floor format.ID) error
}

// Shard is one rank's state, ready to be written.
type Shard interface {
	// Feed starts a try at writing the shard.
	Feed(ctx context.Context) (*pack.Feed, error)
	// Repeatable reports whether another try would give the same bytes.
	Repeatable() bool
}

// storeDestination uploads each shard while Save waits, so it leaves no background work.
type storeDestination struct{ d *Drainer }

func (s storeDestination) Write(ctx context.Context, shard Shard) error {
	return upload.Again(shard.Repeatable, func() error {
		feed, err := shard.Feed(ctx)
		if err != nil {
			return err
		}
		return s.d.cfg.Uploader.Upload(ctx, feed, s.d.base(feed.ID))
	})
}

func (storeDestination) Release()                  {}
func (storeDestination) noteFloor(format.ID) error { return nil }

func (d *Drainer) base(id format.ID) *catalog.Catalog {
	return View(d, func(l *ledger.Ledger) *catalog.Catalog { return l.Base(id) })
}
