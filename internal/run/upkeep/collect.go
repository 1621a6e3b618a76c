package upkeep

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// eachSave calls do for several saves at a time, and carries on past failures.
func eachSave(ctx context.Context, ids []format.ID, do func(format.ID) error) error {
	var mu sync.Mutex
	var problems []error
	var g errgroup.Group
	g.SetLimit(8)
	for _, id := range ids {
		g.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := do(id); err != nil {
				mu.Lock()
				defer mu.Unlock()
				problems = append(problems, err)
			}
			return nil
		})
	}
	err := g.Wait()
	return errors.Join(err, place.Problems(problems))
}

// collectSaves deletes the objects of settled saves that no row needs. The
// catalog may be old: what was garbage then is garbage now.
func collectSaves(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	ids, err := catalog.ListSaves(ctx, store, cat.Run)
	if err != nil {
		return err
	}
	needs := cat.Needs()
	var garbage []format.ID
	var unread format.ID // it may need anything older
	for i := range cat.Rows {
		if row := &cat.Rows[i]; row.Unread() && row.ID.After(unread) {
			unread = row.ID
		}
	}
	for _, id := range ids {
		if id.After(unread) && cat.Settled(id) && !needs[id].Listed {
			garbage = append(garbage, id)
		}
	}
	return eachSave(ctx, garbage, func(id format.ID) error { return collectSave(ctx, store, cat.Locate(id), needs[id].Ranks) })
}

// collectSave deletes in the reverse of the order of writing, and only names
// that Cairn writes.
func collectSave(ctx context.Context, store tier.Store, save format.Location, lent format.Ranks) error {
	infos, err := object.List(ctx, store, save.Dir())
	if err != nil {
		return err
	}
	var manifest, rest []string
	for _, info := range infos {
		switch rank, isShard := format.ParseShardFile(info.Name); {
		case info.Dir:
		case info.Name == format.ManifestFile:
			manifest = append(manifest, save.Path(info.Name))
		case info.Name == format.RejectedFile || isShard && !lent.Contains(rank):
			rest = append(rest, save.Path(info.Name))
		}
	}
	// A manifest that will not go would let a repair list a torn checkpoint.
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
			err = errors.Join(err, removeMessages(ctx, store, dir, 2), store.Remove(ctx, dir))
		}
	}
	return err
}

// removeMessages empties dir, down to depth levels of directories below it.
func removeMessages(ctx context.Context, store tier.Store, dir string, depth int) error {
	infos, err := object.List(ctx, store, dir)
	var names []string
	for _, info := range infos {
		if !info.Dir {
			names = append(names, dir+"/"+info.Name)
		} else if depth > 0 {
			below := dir + "/" + info.Name
			err = errors.Join(err, removeMessages(ctx, store, below, depth-1), store.Remove(ctx, below))
		}
	}
	return errors.Join(err, remove(ctx, store, names))
}
