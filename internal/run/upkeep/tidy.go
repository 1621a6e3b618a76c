package upkeep

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// Tidy makes the store's objects match a catalog: it deletes garbage, and moves objects
// between tiers. It carries on past failures, and returns them all. It deletes nothing that a
// later catalog needs, so the catalog need not be the current one.
func Tidy(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	_, err := tidyAll(ctx, store, cat)
	return err
}

// tidyAll is Tidy, and also returns how many saves it had to list.
func tidyAll(ctx context.Context, store tier.Store, cat *catalog.Catalog) (listed int, err error) {
	if err := cat.CheckWritable(); err != nil || cat.Generation == 0 {
		return 0, err
	}
	listed, err = collectAll(ctx, store, cat)
	return listed, errors.Join(err, collectMessages(ctx, store, cat), move(ctx, store, cat))
}

// tidySince is like Tidy for a store that matched an earlier catalog of the same generation, and
// does not list its saves. It misses an upload that has landed after its save was collected.
func tidySince(ctx context.Context, store tier.Store, before, cat *catalog.Catalog) error {
	if err := cat.CheckWritable(); err != nil {
		return err
	}
	return errors.Join(collectSaves(ctx, store, cat, released(before, cat)), move(ctx, store, cat))
}

// eachSave calls do for several saves at a time. It carries on past failures, and returns them.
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
