package join

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/limit"
	"github.com/cairnckpt/cairn/internal/spool"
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

// Leftover is an unsettled save of which some part has survived.
type Leftover struct {
	ID     format.ID
	World  int           // by its own shards, whatever the next launch's is
	Stored map[int]int64 // the sizes of the shards that are uploaded
}

// Survey returns the unsettled saves in the store and the holdings, in the order
// in which to try them. A commit settles all below it, so those that must be
// kept go first, oldest first. Then comes the newest, and the rest as fallbacks.
func Survey(ctx context.Context, store tier.Store, cat *catalog.Catalog, holdings []Holding) ([]Leftover, error) {
	stored, err := catalog.ListSaves(ctx, store, cat.Run)
	if err != nil {
		return nil, err
	}
	known := map[format.ID]Holding{}
	for _, id := range stored {
		known[id] = Holding{}
	}
	for _, h := range holdings {
		known[h.ID] = h
	}

	var first, then []Leftover
	for _, id := range slices.DeleteFunc(slices.SortedFunc(maps.Keys(known), format.ID.Compare), cat.Settled) {
		header := format.Header{World: min(known[id].World, limit.Ranks), Keep: known[id].Keep}
		sizes, err := format.ListShards(ctx, store, cat.Save(id))
		if err == nil && header.World == 0 { // no spool has any of it
			header, err = commit.HeaderOf(ctx, store, cat.Save(id), sizes)
		}
		switch save := (Leftover{id, header.World, sizes}); {
		case errors.Is(err, fault.ErrCorrupt) || errors.Is(err, commit.ErrIncomplete):
		case err != nil:
			return nil, err
		case header.Keep:
			first = append(first, save)
		default:
			then = append(then, save)
		}
	}
	slices.Reverse(then)
	return append(first, then...), nil
}
