package join

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/tier"
)

// A launch that is refused writes nothing to the store, so each rank has to see the reason by itself.

func liveError(cat *catalog.Catalog) error {
	return fmt.Errorf("%w: generation %d is alive, and RefuseLive is set; stop that job, or use another store", fault.ErrBusy, cat.Generation)
}

// checkNotLive is for rank 0. With RefuseLive, it waits until it is sure that the last job has ended.
func (m *Member) checkNotLive(ctx context.Context, cat *catalog.Catalog) error {
	if !m.RefuseLive || !cat.Busy() {
		return nil
	}
	switch liveness, err := pulse.Confirm(ctx, group.LastLaunch(m.Store, cat), m.Logger); {
	case err != nil:
		return fmt.Errorf("%w, and whether it is alive could not be told: %w", fault.ErrBusy, err)
	case liveness == pulse.Live:
		return liveError(cat)
	case liveness == pulse.Unknown:
		return fmt.Errorf("%w: generation %d has not closed, and is of a release that gives no sign of life; if it has ended, join once without RefuseLive",
			fault.ErrBusy, cat.Generation)
	}
	return nil
}

// lookout is how the other ranks learn that rank 0 will refuse a live job: that job renews its
// bulletin. Reading that takes one request, however many ranks there are.
type lookout struct {
	member  *Member
	term    catalog.Term
	version tier.Version // of the term's bulletin when it was first read
}

// check fails if the catalog's job has renewed its bulletin since an earlier call.
func (l *lookout) check(ctx context.Context, cat *catalog.Catalog) error {
	if !l.member.RefuseLive || !cat.Busy() {
		return nil
	}
	if l.term != cat.Term() {
		l.term, l.version = cat.Term(), ""
	}
	_, version, err := group.LastLaunch(l.member.Store, cat).LoadBulletin(ctx, l.version)
	switch {
	case err != nil: // An outage only delays the news.
	case l.version == "":
		l.version = version
	case l.version != version:
		return liveError(cat)
	}
	return nil
}
