package upkeep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

func errNoTiers(store tier.Store) error {
	return fmt.Errorf("%s has no access tiers, so nothing was moved; take the moves out of the policy: %w", store, errors.ErrUnsupported)
}

func coldness(class tier.Class) int {
	return max(slices.Index([]tier.Class{tier.Hot, tier.Cool, tier.Cold, tier.Archive}, class), 0)
}

// inUnknownTier reports whether a newer version chose a tier for a row that this
// one cannot rank among the others.
func inUnknownTier(row *catalog.Row) bool {
	return coldness(row.Class) == 0 && row.Class != "" && row.Class != tier.Hot
}

// moved is how one save's move ended.
type moved struct {
	done bool
	// stuck says that the account lacks the tier, so the save stays in class.
	stuck bool
	class tier.Class
}

// move brings objects into the classes that their rows name. The catalog is
// changed first, so nothing counts as restorable that is on its way to the
// archive. An object that rows share is as warm as the warmest of them.
func move(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	classer, ok := store.(tier.Classer)
	if !ok || cat.Newest(func(r *catalog.Row) bool { return r.Moving }) == nil {
		return nil
	}
	needs, results := cat.Needs(), map[format.ID]moved{}
	for i := range cat.Rows {
		if row := &cat.Rows[i]; row.Moving {
			for _, id := range row.Saves() {
				results[id] = moved{}
			}
		}
	}
	var mu sync.Mutex
	moveErr := eachSave(ctx, slices.Collect(maps.Keys(results)), func(id format.ID) error {
		if slices.ContainsFunc(needs[id].Users, inUnknownTier) {
			return nil
		}
		warmest := slices.MinFunc(needs[id].Users, func(a, b *catalog.Row) int { return coldness(a.Class) - coldness(b.Class) })
		result, err := moveSave(ctx, store, classer, cat.Locate(id), warmest.Class)
		mu.Lock()
		defer mu.Unlock()
		results[id] = result
		return err
	})

	_, err := catalog.Update(ctx, store, func(c *catalog.Catalog) error {
		for i := range c.Rows {
			row := &c.Rows[i]
			if !row.Moving {
				continue
			}
			if was := cat.Row(row.ID); was == nil || !was.Moving || !was.Moved.Equal(row.Moved) {
				continue // somebody else's move
			}
			if own := results[row.ID]; own.stuck && coldness(own.class) < coldness(row.Class) {
				row.Class, row.Moved, row.Moving = own.class, time.Time{}, false
			} else if !slices.ContainsFunc(row.Saves(), func(id format.ID) bool { return !results[id].done }) {
				row.Moving, row.Rehydrating = false, false
			}
		}
		return nil
	})
	return errors.Join(moveErr, err)
}

// moveSave moves a save's shards. The manifest stays readable, for listing its
// tensors and for repair.
func moveSave(ctx context.Context, store tier.Store, classer tier.Classer, save format.Location, class tier.Class) (moved, error) {
	if class == "" {
		class = tier.Hot
	}
	infos, err := object.List(ctx, store, save.Dir())
	if err != nil {
		return moved{}, err
	}
	var g errgroup.Group
	g.SetLimit(object.Parallel / 4)
	var result moved
	thawing := false
	for _, info := range infos {
		_, isShard := format.ParseShardFile(info.Name)
		thaws := info.Class == tier.Archive && class != tier.Archive && (isShard || info.Name == format.ManifestFile)
		if thaws || isShard && coldness(info.Class) < coldness(class) {
			thawing, result.class = thawing || thaws, info.Class
			g.Go(func() error {
				if err := classer.SetClass(ctx, save.Path(info.Name), class); !errors.Is(err, tier.ErrNotFound) {
					return err
				}
				return nil // it was pruned just now
			})
		}
	}
	if err := g.Wait(); err != nil {
		result.stuck = errors.Is(err, errors.ErrUnsupported)
		return result, fmt.Errorf("move %s to %s: %w", save.ID, class, err)
	}
	if thawing {
		thawing, err = archived(ctx, store, save)
	}
	return moved{done: !thawing && err == nil}, err
}

func archived(ctx context.Context, store tier.Store, save format.Location) (bool, error) {
	infos, err := object.List(ctx, store, save.Dir())
	return slices.ContainsFunc(infos, func(info tier.Info) bool {
		_, isShard := format.ParseShardFile(info.Name)
		return info.Class == tier.Archive && (isShard || info.Name == format.ManifestFile)
	}), err
}

// Rehydrate starts to bring a checkpoint out of the archive, whoever put it
// there. If it has arrived, the row is restorable again.
func Rehydrate(ctx context.Context, store tier.Store, cat *catalog.Catalog, row *catalog.Row) error {
	offline := row.Archived()
	for _, id := range row.Saves() {
		found, err := archived(ctx, store, cat.Locate(id))
		if err != nil {
			return err
		}
		offline = offline || found
	}
	if !offline {
		return nil
	}
	_, tiered := store.(tier.Classer) // it is not if the run's files were moved to a directory
	cat, err := catalog.Update(ctx, store, func(c *catalog.Catalog) error {
		if row := c.Row(row.ID); row != nil && (!row.Rehydrating || !tiered) {
			row.Class, row.Moved, row.Moving, row.Rehydrating = tier.Hot, time.Now().UTC(), tiered, tiered
		}
		return nil
	})
	if err != nil {
		return err
	}
	return move(ctx, store, cat)
}
