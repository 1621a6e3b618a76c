package upkeep

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// collectSaves deletes the objects of settled saves that no row needs, and what killed uploads
// left of them. The catalog may be an old one, because what was garbage then is still garbage now.
func collectSaves(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	store = object.WithUnfinished(store)
	ids, err := catalog.ListSaves(ctx, store, cat.Run)
	if err != nil {
		return err
	}
	needs, unread := cat.Needs(), newestUnread(cat)
	var garbage []format.ID
	for _, id := range ids {
		if id.After(unread) && cat.Settled(id) && !needs[id].Listed {
			garbage = append(garbage, id)
		}
	}
	return eachSave(ctx, garbage, func(id format.ID) error { return collectSave(ctx, store, cat.Locate(id), needs[id].Ranks) })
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
