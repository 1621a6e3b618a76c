package join

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/drain"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
	"github.com/cairnckpt/cairn/internal/limit"
	"github.com/cairnckpt/cairn/internal/spool"
	"github.com/cairnckpt/cairn/internal/wait"
	"github.com/cairnckpt/cairn/tier"
)

// Holding is an unsettled shard in a node's spool. It may be any rank's, since
// ranks move between nodes.
type Holding struct {
	ID    format.ID `json:"id"`
	Rank  int       `json:"rank"`
	World int       `json:"world"`
	Keep  bool      `json:"keep,omitempty"`
}

// Holdings returns the unsettled shards in a spool, which may be nil.
func Holdings(s *spool.Spool, cat *catalog.Catalog, log *slog.Logger) []Holding {
	if s == nil {
		return nil
	}
	files, err := s.List()
	var holdings []Holding
	for _, f := range files {
		if f.Kind != spool.Whole || cat.Settled(f.ID) || f.ID.Generation > cat.Generation {
			continue
		}
		sh, openErr := s.OpenShard(f.ID, f.Rank)
		if err = errors.Join(err, openErr); openErr == nil {
			holdings = append(holdings, Holding{ID: f.ID, Rank: f.Rank, World: sh.World, Keep: sh.Keep})
			sh.Close()
		}
	}
	if err != nil {
		log.Warn("some of the spool cannot be salvaged", "error", err)
	}
	return holdings
}

// SalvageOrder returns the order in which to try saves. A commit settles all
// below it, so those that must be kept go first, oldest first. Then comes the
// newest, and the rest as fallbacks.
func SalvageOrder(keep map[format.ID]bool) []format.ID {
	var first, then []format.ID
	for _, id := range slices.SortedFunc(maps.Keys(keep), format.ID.Compare) {
		if keep[id] {
			first = append(first, id)
		} else {
			then = append(then, id)
		}
	}
	slices.Reverse(then)
	return append(first, then...)
}

// rescue is a save that can be made whole.
type rescue struct {
	ID      format.ID   `json:"id"`
	World   int         `json:"world"`
	Senders map[int]int `json:"senders,omitempty"` // for each shard not yet stored, the rank that uploads it
}

func planSalvage(ctx context.Context, store tier.Store, cat *catalog.Catalog, seats []Seat) ([]rescue, error) {
	stored, err := catalog.ListSaves(ctx, store, cat.Run)
	if err != nil {
		return nil, err
	}
	keep, worlds := map[format.ID]bool{}, map[format.ID]int{}
	for _, id := range stored {
		keep[id] = false
	}
	type shard struct {
		id   format.ID
		rank int
	}
	holders := map[shard][]int{}
	for rank, seat := range seats {
		for _, h := range seat.Holdings {
			keep[h.ID], worlds[h.ID] = keep[h.ID] || h.Keep, min(h.World, limit.Ranks)
			holders[shard{h.ID, h.Rank}] = append(holders[shard{h.ID, h.Rank}], rank)
		}
	}
	maps.DeleteFunc(keep, func(id format.ID, _ bool) bool { return cat.Settled(id) || id.Generation >= cat.Generation })

	rescues := map[format.ID]rescue{}
	for _, id := range SalvageOrder(keep) {
		sizes, err := format.ListShards(ctx, store, cat.Save(id))
		r := rescue{ID: id, World: worlds[id], Senders: map[int]int{}}
		if err == nil && r.World == 0 { // no spool has any of it
			var header format.Header
			header, err = commit.HeaderOf(ctx, store, cat.Save(id), sizes)
			r.World, keep[id] = header.World, header.Keep
		}
		if errors.Is(err, fault.ErrCorrupt) || errors.Is(err, commit.ErrIncomplete) {
			continue
		}
		if err != nil {
			return nil, err
		}
		// The save's own world size counts, not this launch's.
		missing := format.Missing(r.World, func(rank int) bool {
			if h := holders[shard{id, rank}]; sizes[rank] == 0 && h != nil {
				r.Senders[rank] = h[rank%len(h)]
				return true
			}
			return sizes[rank] > 0
		})
		if missing == nil {
			rescues[id] = r
		}
	}
	var plan []rescue
	for _, id := range SalvageOrder(keep) {
		if r, ok := rescues[id]; ok {
			plan = append(plan, r)
		}
	}
	return plan, nil
}

// salvage works through a plan. A save that fails is given up: the job still
// has its committed checkpoints.
func (m *Member) salvage(ctx context.Context, g group.Group, plan []rescue) {
	ctx, cancel := wait.Limit(ctx, m.SalvageTimeout)
	defer cancel()
	committer := commit.Committer{Store: m.Store, Term: g.Term}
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
