package join

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/drain"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
	"github.com/cairnckpt/cairn/internal/wait"
	"github.com/cairnckpt/cairn/tier"
)

// rescue is a save that can be made whole.
type rescue struct {
	ID      format.ID   `json:"id"`
	World   int         `json:"world"`
	Senders map[int]int `json:"senders,omitempty"` // for each shard not yet stored, the rank that uploads it
}

func planSalvage(ctx context.Context, store tier.Store, cat *catalog.Catalog, seats []Seat) ([]rescue, error) {
	type shard struct {
		id   format.ID
		rank int
	}
	var holdings []Holding
	holders := map[shard][]int{}
	for rank, seat := range seats {
		holdings = append(holdings, seat.Holdings...)
		for _, h := range seat.Holdings {
			holders[shard{h.ID, h.Rank}] = append(holders[shard{h.ID, h.Rank}], rank)
		}
	}
	leftovers, err := Survey(ctx, store, cat, holdings)
	var plan []rescue
	for _, save := range leftovers {
		r := rescue{ID: save.ID, World: save.World, Senders: map[int]int{}}
		missing := format.Missing(r.World, func(rank int) bool {
			if h := holders[shard{r.ID, rank}]; save.Stored[rank] == 0 && h != nil {
				r.Senders[rank] = h[rank%len(h)]
				return true
			}
			return save.Stored[rank] > 0
		})
		if missing == nil && r.ID.Generation < cat.Generation {
			plan = append(plan, r)
		}
	}
	return plan, err
}

// salvage works through a plan. A save that fails is given up: the job still
// has its committed checkpoints.
func (m *Member) salvage(ctx context.Context, g group.Group, reached format.ID, plan []rescue) {
	ctx, cancel := wait.Limit(ctx, m.SalvageTimeout)
	defer cancel()
	committer := commit.Committer{Store: m.Store, Term: g.Term, Floor: reached}
	var floor format.ID
	for _, r := range plan {
		if !r.ID.After(floor) {
			continue
		}
		vote := fault.Export(m.send(ctx, g, r))
		failure, err := group.Agree(ctx, g, "salvage-"+r.ID.String(), vote, func(votes []*fault.Remote) (*fault.Remote, error) {
			for rank, failure := range votes {
				if failure != nil {
					return fault.Export(fmt.Errorf("rank %d: %w", rank, failure)), nil
				}
			}
			return fault.Export(persist(ctx, func() error { return committer.Commit(ctx, r.ID, r.World) })), nil
		})
		switch {
		case err != nil:
			m.Logger.Warn("gave up salvaging", "id", r.ID, "error", err)
			return
		case failure != nil:
			m.Logger.Warn("a save could not be salvaged", "id", r.ID, "error", failure)
		default:
			m.Logger.Info("salvaged a save of the last job", "id", r.ID)
			floor = r.ID
		}
	}
}

func (m *Member) send(ctx context.Context, g group.Group, r rescue) error {
	for _, rank := range slices.Sorted(maps.Keys(r.Senders)) {
		from := m.Spool(g.Term.Run)
		if r.Senders[rank] != m.Rank || from == nil {
			continue
		}
		err := persist(ctx, func() error {
			base, err := catalog.Load(ctx, m.Store)
			if err != nil {
				return err
			}
			return drain.Send(ctx, from, m.Uploader, r.ID, rank, base)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// persist retries, except after a failure that is about the save itself.
func persist(ctx context.Context, try func() error) error {
	var final error
	err := wait.Retry(ctx, func() error {
		err := try()
		for _, kind := range []error{fetch.ErrSpool, fault.ErrRefused, fault.ErrAbandoned, commit.ErrIncomplete} {
			if errors.Is(err, kind) {
				final = err
				return nil
			}
		}
		return err
	})
	return errors.Join(err, final)
}
