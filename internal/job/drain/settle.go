package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Settle is Flush for a restore, which must see the job's newest whole save, even
// a local-only one. Every rank calls it, with the name of a round of its own and a
// context that has a deadline. A save that was abandoned is no error.
func (d *Drainer) Settle(ctx context.Context, round string, patience time.Duration) error {
	l := d.Ledger
	err := unlessAbandoned(d.flush(ctx, patience, func(id format.ID) error { return cmp.Or(l.deserted(id), d.unshared(id)) }))

	var holds []format.ID
	l.mu.Lock()
	madeLocal := l.madeLocal
	for _, e := range l.held() {
		if e.LocalOnly && err == nil {
			holds = append(holds, e.ID)
		}
	}
	l.mu.Unlock()
	if !madeLocal { // on any rank, since all make the same calls
		return err
	}
	// Each rank may have lost or dropped different ones.
	newest, agreeErr := group.Agree(ctx, d.Group, round, holds, func(ranks [][]format.ID) (format.ID, error) { return newestOfAll(ranks), nil })
	if err = cmp.Or(err, agreeErr); err != nil || newest == (format.ID{}) {
		return err
	}
	until, _ := ctx.Deadline()
	l.update(func() { l.rushed, l.rushedUntil = newest, until })
	return unlessAbandoned(d.wait(ctx, patience, func() (format.ID, error) { return newest, l.deserted(newest) }))
}

func unlessAbandoned(err error) error {
	if errors.Is(err, fault.ErrAbandoned) && !errors.Is(err, fault.ErrPeer) || errors.Is(err, errUnshared) {
		return nil
	}
	return err
}

// newestOfAll returns the last id that is in every list, or the zero id.
func newestOfAll(lists [][]format.ID) format.ID {
	for _, id := range slices.Backward(lists[0]) {
		if !slices.ContainsFunc(lists, func(list []format.ID) bool { return !slices.Contains(list, id) }) {
			return id
		}
	}
	return format.ID{}
}
