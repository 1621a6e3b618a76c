package upkeep

import (
	"context"
	"errors"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// collectAll lists the run's saves, and collects them. It returns how many there were.
func collectAll(ctx context.Context, store tier.Store, cat *catalog.Catalog) (listed int, err error) {
	ids, err := catalog.ListSaves(ctx, object.WithUnfinished(store), cat.Run)
	if err != nil {
		return 0, err
	}
	return len(ids), collectSaves(ctx, store, cat, ids)
}

// collectSaves deletes the objects of those of the given saves that are settled and that no row
// needs, and what killed uploads left of them. The catalog may be an old one, because what was
// garbage then is still garbage now.
func collectSaves(ctx context.Context, store tier.Store, cat *catalog.Catalog, ids []format.ID) error {
	if len(ids) == 0 {
		return nil
	}
	store = object.WithUnfinished(store)
	needs, unread := cat.Needs(), newestUnread(cat)
	var garbage []format.ID
	for _, id := range ids {
		if id.After(unread) && cat.Settled(id) && !needs[id].Listed {
			garbage = append(garbage, id)
		}
	}
	return eachSave(ctx, garbage, func(id format.ID) error { return collectSave(ctx, store, cat.Locate(id), needs[id].Ranks) })
}

// released returns the saves that may have become garbage between two catalogs of one generation:
// those that a removed row was using, and those that were abandoned, or came and went, meanwhile.
// It leaves out saves that a commit merely passed, which are nearly all local-only.
func released(before, now *catalog.Catalog) []format.ID {
	var ids []format.ID
	rows := now.Rows
	for i := range before.Rows { // Rows keep their order. One that is missed here only costs a look.
		if row := &before.Rows[i]; len(rows) > 0 && rows[0].ID == row.ID {
			rows = rows[1:]
		} else {
			ids = append(ids, row.Saves()...)
		}
	}
	for seq := before.LastSettled() + 1; seq <= now.LastSettled(); seq++ {
		id := format.ID{Generation: now.Generation, Seq: seq}
		if now.Row(id) == nil && (now.Committed(id) || !id.After(now.Skip.Through)) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, format.ID.Compare)
	return slices.Compact(ids)
}

// newestUnread returns the highest id among the rows that a repair could not read, or zero.
// Nobody knows what such a row borrows, so every older save must stay.
func newestUnread(cat *catalog.Catalog) format.ID {
	var newest format.ID
	for i := range cat.Rows {
		if row := &cat.Rows[i]; row.Unread() && row.ID.After(newest) {
			newest = row.ID
		}
	}
	return newest
}

// collectSave deletes a save's objects, apart from the shards that it has lent to listed
// checkpoints. It deletes only names that Cairn writes.
func collectSave(ctx context.Context, store tier.Store, save format.Location, lent format.Ranks) error {
	infos, err := object.List(ctx, store, save.Dir())
	if err != nil {
		return err
	}
	var manifest, rest []string
	for _, info := range infos {
		rank, isShard := format.ParseShardFile(info.Name)
		switch {
		case info.Dir:
		case info.Name == format.ManifestFile:
			manifest = append(manifest, save.Path(info.Name))
		case info.Name == format.RejectedFile || isShard && !lent.Contains(rank):
			rest = append(rest, save.Path(info.Name))
		}
	}
	// The manifest must go first. A repair lists every save that has one, and would list
	// this one without its shards.
	if err := remove(ctx, store, manifest); err != nil {
		return err
	}
	if err := remove(ctx, store, rest); err != nil || lent != nil {
		return err
	}
	return store.Remove(ctx, save.Dir())
}

func remove(ctx context.Context, store tier.Store, names []string) error {
	if len(names) == 0 {
		return nil
	}
	return store.Remove(ctx, names...)
}

// collectMessages deletes the messages of generations that have been replaced.
func collectMessages(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	generations, err := catalog.ListGroups(ctx, store, cat.Run)
	for _, generation := range generations {
		if generation < cat.Generation {
			dir := group.Dir(catalog.Term{Run: cat.Run, Generation: generation})
			err = errors.Join(err, removeMessages(ctx, store, dir, messageDepth), store.Remove(ctx, dir))
		}
	}
	return err
}

// messageDepth is how many levels of directories a generation's messages have: one for the
// launch's token, and one for the round.
const messageDepth = 2

// removeMessages empties dir, down to depth levels of directories below it.
func removeMessages(ctx context.Context, store tier.Store, dir string, depth int) error {
	infos, err := object.List(ctx, store, dir)
	var names []string
	if depth == messageDepth-1 { // A store need not list records.
		names = append(names, dir+"/"+group.BulletinName)
	}
	for _, info := range infos {
		if !info.Dir && info.Name != group.BulletinName {
			names = append(names, dir+"/"+info.Name)
		} else if info.Dir && depth > 0 {
			below := dir + "/" + info.Name
			err = errors.Join(err, removeMessages(ctx, store, below, depth-1), store.Remove(ctx, below))
		}
	}
	return errors.Join(err, remove(ctx, store, names))
}
