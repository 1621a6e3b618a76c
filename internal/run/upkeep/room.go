package upkeep

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/tier"
)

// UpdateMakingRoom is like [catalog.Update]. If the store is too full to take the
// new catalog, it deletes what the present one does not need, and tries again.
// It never deletes an object of a listed checkpoint, or of a save that may commit.
func UpdateMakingRoom(ctx context.Context, store tier.Store, change func(*catalog.Catalog) error) (*catalog.Catalog, error) {
	cat, err := catalog.Update(ctx, store, change)
	if !errors.Is(err, tier.ErrNoSpace) {
		return cat, err
	}
	roomErr := makeRoom(ctx, store)
	cat, err = catalog.Update(ctx, store, change)
	if errors.Is(err, tier.ErrNoSpace) {
		return nil, errors.Join(fmt.Errorf("%w. Then run `cairn prune` or `cairn rm` to free more", err), roomErr)
	}
	return cat, err
}

// makeRoom deletes everything that can go without a change to the catalog.
func makeRoom(ctx context.Context, store tier.Store) error {
	cat, err := catalog.LoadForWrite(ctx, store)
	if err != nil || cat.Generation == 0 {
		return err
	}
	_, err = collectAll(ctx, store, cat)
	return errors.Join(err, collectMessages(ctx, store, cat), collectPartialUploads(ctx, store, cat), collectClosedMessages(ctx, store, cat))
}

// collectPartialUploads frees what killed writers left in the directories of
// unsettled saves. Removing a directory spares the objects in it, and a writer
// that is still alive starts over.
func collectPartialUploads(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	ids, err := catalog.ListSaves(ctx, store, cat.Run)
	var dirs []string
	for _, id := range ids {
		if !cat.Settled(id) {
			dirs = append(dirs, cat.Locate(id).Dir())
		}
	}
	return errors.Join(err, remove(ctx, store, dirs))
}

// collectClosedMessages deletes the messages of the current generation, if it has
// closed. Their directory stays, because it tells a repair that the generation's
// number is taken.
func collectClosedMessages(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	if cat.Phase != catalog.Closed {
		return nil
	}
	return removeMessages(ctx, store, group.Dir(cat.Term()), messageDepth)
}
