package salvage

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Holding is a shard that the last job left in a node's spool. It may be any
// rank's, since ranks move between nodes.
type Holding struct {
	ID    format.ID `json:"id"`
	Rank  int       `json:"rank"`
	World int       `json:"world"` // zero if the file is corrupt
	Keep  bool      `json:"keep,omitempty"`
	Size  int64     `json:"size,omitempty"` // of its state
	Call  string    `json:"call,omitempty"` // names the call to Save that it is of, if that is known
}

// Holdings returns what the last job left in a spool, which may be nil. A file
// that cannot be read is an error, unless it is corrupt or gone: it may be the only
// copy of a good save.
func Holdings(s *spool.Spool, cat *catalog.Catalog) ([]Holding, error) {
	if s == nil || !cat.MayHaveSpooled() {
		return nil, nil
	}
	files, err := s.Leftovers(cat)
	if err != nil {
		return nil, fmt.Errorf("list the spool: %w", err)
	}
	var holdings []Holding
	for _, f := range files {
		h := Holding{ID: f.ID, Rank: f.Rank}
		err := object.Reread(func() error { return h.read(s, f) })
		if err != nil && fault.Classify(err) != fault.BadSave && cat.Pending(f.ID) {
			return nil, fmt.Errorf("%w: %w", spool.ErrUnreadable, err)
		}
		holdings = append(holdings, h)
	}
	return holdings, nil
}

func (h *Holding) read(s *spool.Spool, f spool.File) error {
	sh, err := s.OpenShard(f)
	if err != nil {
		return err
	}
	defer sh.Close()
	info, err := sh.Info()
	if err != nil {
		return err
	}
	h.World, h.Keep, h.Size = sh.World, sh.Keep, info.Size
	h.Call = callName(sh.Step, info.Call)
	return nil
}

func callName(step int64, call format.Call) string {
	if call.Last == 0 {
		return ""
	}
	return fmt.Sprint(call.Pass, step, call.Last)
}

// source is a copy of a shard.
type source struct {
	Holder int       `json:"holder"` // the rank that can read it now
	File   format.ID `json:"file"`
	Rank   int       `json:"rank"` // whose shard it is
	size   int64
}

// leftover is a save that may yet commit, and of which some part has survived.
type leftover struct {
	order.Save
	world   int              // by its own shards, whatever the next launch's is
	stored  map[int]bool     // the ranks whose shards are uploaded
	sources map[int][]source // by rank; the first is tried next
	problem error            // why it has not committed
}

// missing returns the ranks whose shards are nowhere.
func (l *leftover) missing() format.Ranks {
	return format.Missing(l.world, func(rank int) bool { return l.stored[rank] || len(l.sources[rank]) > 0 })
}

// survey returns the leftovers in the store and in each rank's holdings, in the
// order in which to try them.
func survey(ctx context.Context, store tier.Store, cat *catalog.Catalog, holdings [][]Holding) ([]*leftover, error) {
	ids, err := catalog.ListSaves(ctx, store, cat.Run)
	if err != nil {
		return nil, err
	}
	pending := func(id format.ID) bool { return cat.Pending(id) && id.Generation == cat.Floor.Generation }
	found, storedCalls := map[format.ID]*leftover{}, map[string]format.ID{}
	find := func(id format.ID) *leftover {
		if found[id] == nil {
			found[id] = &leftover{Save: order.Save{ID: id}, stored: map[int]bool{}, sources: map[int][]source{}}
		}
		return found[id]
	}
	for _, id := range ids {
		if !pending(id) {
			continue
		}
		call, err := find(id).readStored(ctx, store, cat.Locate(id))
		if err != nil {
			return nil, err
		}
		storedCalls[call] = id
	}
	saveOf := numbering(slices.Concat(holdings...), storedCalls)
	for holder, list := range holdings {
		for _, h := range list {
			if l := find(saveOf(h)); h.World > 0 {
				l.world, l.Keep = h.World, l.Keep || h.Keep
				l.sources[h.Rank] = append(l.sources[h.Rank], source{holder, h.ID, h.Rank, h.Size})
			}
		}
	}

	var saves []order.Save
	for _, id := range slices.SortedFunc(maps.Keys(found), format.ID.Compare) {
		if pending(id) {
			found[id].spreadSources()
			saves = append(saves, found[id].Save)
		}
	}
	var leftovers []*leftover
	for _, s := range order.Salvage(saves) {
		leftovers = append(leftovers, found[s.ID])
	}
	return leftovers, nil
}

// numbering returns the id of the save to which each holding belongs: the highest
// that any rank gave to its call, in a spool or in the store. The job may have ended
// while a rank that had repeated a call was still behind in its count.
func numbering(holdings []Holding, stored map[string]format.ID) func(Holding) format.ID {
	type rankCall struct {
		rank int
		call string
	}
	highest, own, ambiguous := maps.Clone(stored), map[rankCall]format.ID{}, map[string]bool{"": true}
	for _, h := range holdings {
		if h.ID.After(highest[h.Call]) {
			highest[h.Call] = h.ID
		}
		if id, seen := own[rankCall{h.Rank, h.Call}]; seen && id != h.ID {
			ambiguous[h.Call] = true
		}
		own[rankCall{h.Rank, h.Call}] = h.ID
	}
	return func(h Holding) format.ID {
		if ambiguous[h.Call] {
			return h.ID
		}
		return highest[h.Call]
	}
}

// readStored finds what the store has of a leftover, and returns the name of the
// call that its first shard there is of.
func (l *leftover) readStored(ctx context.Context, store tier.Store, save format.Location) (call string, err error) {
	sizes, err := object.ListShards(ctx, store, save)
	if err != nil {
		return "", err
	}
	for rank, size := range sizes {
		l.stored[rank] = size > 0
	}
	var info format.Info
	first, err := object.OpenFirst(ctx, store, save, sizes)
	if err == nil {
		l.world, l.Keep = first.World, first.Keep
		info, err = first.Info()
	}
	if fault.Classify(err) == fault.BadSave { // the spools may have the rest
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return callName(first.Step, info.Call), nil
}

// spreadSources starts each shard at another of its holders. The ranks of a node all
// hold the same files, and so share the work.
func (l *leftover) spreadSources() {
	for rank, sources := range l.sources {
		first := rank % len(sources)
		l.sources[rank] = slices.Concat(sources[first:], sources[:first])
	}
}
