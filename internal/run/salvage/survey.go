package salvage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// spooledShard says where a file of one of a leftover's shards is.
type spooledShard struct {
	Holder int       `json:"holder"` // the rank of this job that can read the file
	File   format.ID `json:"file"`   // the file's id, which may be lower than the leftover's
	Rank   int       `json:"rank"`   // the rank of the last job that wrote it
	size   int64
	isCopy bool
}

// leftover is a pending save of the last job, of which some part has survived.
type leftover struct {
	order.Save
	world   int                    // the last job's, as the shards give it; zero if none can be read
	stored  map[int]int64          // the sizes of its shards in the store, by rank; 1 if a size is not known
	spooled map[int][]spooledShard // the files of each rank's shard; the first is tried next
	problem error                  // why its last try did not commit it
	givenUp bool                   // The job has resumed from a draft that does not keep it.
}

// missing returns the ranks whose shards are neither in the store nor in a spool.
func (l *leftover) missing() format.Ranks {
	return format.Missing(l.world, func(rank int) bool { return l.stored[rank] > 0 || len(l.spooled[rank]) > 0 })
}

// whyNotWhole returns nil if every shard is somewhere.
func (l *leftover) whyNotWhole() error {
	if l.world == 0 {
		return errors.New("no sound shard of it is left")
	}
	if missing := l.missing(); missing != nil {
		return fmt.Errorf("%w: %s lacks %s", fault.ErrIncomplete, l.ID, missing.Named())
	}
	return nil
}

// isProtected reports whether every shard is in the store or has a copy, so that the leftover
// would survive the loss of a node.
func (l *leftover) isProtected() bool {
	return l.world > 0 && format.Missing(l.world, func(rank int) bool {
		return l.stored[rank] > 0 || slices.ContainsFunc(l.spooled[rank], func(sh spooledShard) bool { return sh.isCopy })
	}) == nil
}

// uploads returns the first holder's file of each shard that the store lacks.
func (l *leftover) uploads() (files []spooledShard) {
	for _, rank := range slices.Sorted(maps.Keys(l.spooled)) {
		if len(l.spooled[rank]) > 0 && l.stored[rank] == 0 {
			files = append(files, l.spooled[rank][0])
		}
	}
	return files
}

// leftoverSet collects leftovers by id.
type leftoverSet map[format.ID]*leftover

// ensure returns the leftover of an id, and adds it if it is new.
func (set leftoverSet) ensure(id format.ID) *leftover {
	if set[id] == nil {
		set[id] = &leftover{Save: order.Save{ID: id}, stored: map[int]int64{}, spooled: map[int][]spooledShard{}}
	}
	return set[id]
}

// survey returns the leftovers in the store and in each rank's holdings, in the order in
// which to try them.
func survey(ctx context.Context, store tier.Store, cat *catalog.Catalog, holdings [][]Holding) ([]*leftover, error) {
	launches := cat.PendingLaunches()
	isLeftover := func(id format.ID) bool {
		return cat.Pending(id) && slices.ContainsFunc(launches, func(a catalog.Ancestor) bool { return a.Generation == id.Generation })
	}
	found := leftoverSet{}

	ids, err := catalog.ListSaves(ctx, store, cat.Run)
	if err != nil {
		return nil, err
	}
	storedCalls := map[string]format.ID{}
	for _, id := range ids {
		if !isLeftover(id) {
			continue
		}
		call, err := found.ensure(id).readStored(ctx, store, cat.Locate(id))
		if err != nil {
			return nil, err
		}
		storedCalls[call] = id
	}

	saveOf := numbering(slices.Concat(holdings...), storedCalls)
	for holder, list := range holdings {
		for _, h := range list {
			found.ensure(saveOf(h)).addHolding(holder, h)
		}
	}

	var saves []order.Save
	for _, id := range slices.SortedFunc(maps.Keys(found), format.ID.Compare) {
		if isLeftover(id) {
			found[id].spreadUploads()
			saves = append(saves, found[id].Save)
		}
	}
	var leftovers []*leftover
	for _, s := range order.Salvage(saves) {
		leftovers = append(leftovers, found[s.ID])
	}
	return leftovers, nil
}

// readStored notes what the store has of a leftover. It returns the name of the call that
// the first shard there is of, or "" if that is not known.
func (l *leftover) readStored(ctx context.Context, store tier.Store, save format.Location) (call string, err error) {
	sizes, err := object.ListShards(ctx, store, save)
	if err != nil {
		return "", err
	}
	l.stored = sizes
	var info format.Info
	first, err := object.OpenFirst(ctx, store, save, sizes)
	if err == nil {
		l.world = first.World
		l.MustCommit = first.MustCommit
		info, err = first.Info()
	}
	if fault.Classify(err) == fault.BadSave { // the spools may still say what the save is
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return callName(first.Header, info.Stamp), nil
}

// addHolding notes that a rank holds one of the leftover's shards, unless the file is bad.
func (l *leftover) addHolding(holder int, h Holding) {
	if h.World <= 0 {
		return
	}
	l.world = h.World
	l.MustCommit = l.MustCommit || h.MustCommit
	l.spooled[h.Rank] = append(l.spooled[h.Rank], spooledShard{Holder: holder, File: h.ID, Rank: h.Rank, size: h.Size, isCopy: h.Copy})
}

// spreadUploads rotates each shard's list of holders by a different amount. The ranks of
// one node all hold the same files, and this way they share the uploads.
func (l *leftover) spreadUploads() {
	for rank, files := range l.spooled {
		first := rank % len(files)
		l.spooled[rank] = slices.Concat(files[first:], files[:first])
	}
}

// numbering returns a function that says to which save a holding belongs.
//
// That is usually the id in the file's name. But when some ranks have repeated a call to
// Save, the ranks give different ids to one call until those that are behind have caught
// up, and the job may have ended before they did. So the shards of a call belong to the
// highest id that any rank gave to it, in a spool or in the store. A shard keeps its own id
// if its call is unknown, or if some rank has files of that call under two ids.
func numbering(holdings []Holding, storedCalls map[string]format.ID) func(Holding) format.ID {
	type rankCall struct {
		rank int
		call string
	}
	highest := maps.Clone(storedCalls)
	given := map[rankCall]format.ID{}
	ambiguous := map[string]bool{"": true}
	for _, h := range holdings {
		if h.ID.After(highest[h.Call]) {
			highest[h.Call] = h.ID
		}
		if id, seen := given[rankCall{h.Rank, h.Call}]; seen && id != h.ID {
			ambiguous[h.Call] = true
		}
		given[rankCall{h.Rank, h.Call}] = h.ID
	}
	return func(h Holding) format.ID {
		if ambiguous[h.Call] {
			return h.ID
		}
		return highest[h.Call]
	}
}
