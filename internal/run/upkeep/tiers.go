package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

func errNoTiers(store tier.Store) error {
	return fmt.Errorf("in %s Cairn cannot move objects between access tiers or storage classes, so nothing was moved; take the moves out of the policy: %w", store, errors.ErrUnsupported)
}

func errCannotRehydrate(store tier.Store, cat *catalog.Catalog, row *catalog.Row) error {
	var dirs []string
	for _, id := range row.Saves() {
		dirs = append(dirs, cat.Locate(id).Dir())
	}
	return fmt.Errorf("in %s Cairn cannot bring objects out of an archive's storage class; restore those in %s with the store's own tools, "+
		"such as `aws s3api restore-object`, and then run this again: %w", store, strings.Join(dirs, ", "), errors.ErrUnsupported)
}

// inUnknownTier reports whether a newer version has given a row a class that this version
// cannot compare with the others.
func inUnknownTier(row *catalog.Row) bool {
	return catalog.Coldness(row.Class) == 0 && row.Class != "" && row.Class != tier.Hot
}

// move brings the objects of the rows that are Moving into the classes that the rows name,
// and then records in the catalog which have arrived. The shards of a save that several rows
// use go to the warmest class that any of those rows names.
func move(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	classer, tiered := store.(tier.Classer)
	ids := savesToMove(cat)
	if !tiered || len(ids) == 0 {
		return nil
	}
	needs := cat.Needs()
	var mu sync.Mutex
	results := map[format.ID]catalog.MoveResult{}
	moveErr := eachSave(ctx, ids, func(id format.ID) error {
		if slices.ContainsFunc(needs[id].Users, inUnknownTier) {
			return nil
		}
		warmest := slices.MinFunc(needs[id].Users, func(a, b *catalog.Row) int { return catalog.Coldness(a.Class) - catalog.Coldness(b.Class) })
		result, err := moveSave(ctx, store, classer, cat.Locate(id), cmp.Or(warmest.Class, tier.Hot))
		mu.Lock()
		defer mu.Unlock()
		results[id] = result
		return err
	})

	_, err := catalog.Update(ctx, store, func(c *catalog.Catalog) error {
		c.FinishMoves(cat, results)
		return nil
	})
	return errors.Join(moveErr, err)
}

// savesToMove returns the saves whose objects are used by the rows that are Moving.
func savesToMove(cat *catalog.Catalog) []format.ID {
	var ids []format.ID
	for i := range cat.Rows {
		if row := &cat.Rows[i]; row.Moving {
			ids = append(ids, row.Saves()...)
		}
	}
	slices.SortFunc(ids, format.ID.Compare)
	return slices.Compact(ids)
}

// moveSave moves a save's shards down to a colder class, or out of the archive. It never
// moves the manifest down, so that the checkpoint can still be inspected and repaired. It
// does bring the manifest back if something else has archived it.
func moveSave(ctx context.Context, store tier.Store, classer tier.Classer, save format.Location, class tier.Class) (catalog.MoveResult, error) {
	infos, err := object.List(ctx, store, save.Dir())
	if err != nil {
		return catalog.MoveResult{MayBeArchived: true}, err
	}
	var g errgroup.Group
	g.SetLimit(object.Parallel / 4)
	var mu sync.Mutex
	result := catalog.MoveResult{MayBeArchived: slices.ContainsFunc(infos, isArchivedPart)}
	rehydrating := false
	for _, info := range infos {
		_, isShard := format.ParseShardFile(info.Name)
		rehydrate := class != tier.Archive && isArchivedPart(info)
		cool := isShard && catalog.Coldness(info.Class) < catalog.Coldness(class)
		if !rehydrate && !cool {
			continue
		}
		rehydrating = rehydrating || rehydrate
		g.Go(func() error {
			err := classer.SetClass(ctx, save.Path(info.Name), class)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, tier.ErrNotFound): // it was pruned just now
				return nil
			case errors.Is(err, errors.ErrUnsupported), fault.Persistent(err):
				result.Refused, result.Class = true, info.Class
			case class == tier.Archive: // After any other error the request may have landed, or may yet.
				result.MayBeArchived = true
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		if result.Refused { // A store may refuse to repeat a request that has landed.
			archived, listErr := hasArchivedPart(ctx, store, save)
			result.MayBeArchived = result.MayBeArchived || archived || listErr != nil
		}
		return result, fmt.Errorf("move %s to %s: %w", save.ID, class, err)
	}
	if rehydrating { // the store takes hours over that, so ask whether it has finished
		rehydrating, err = hasArchivedPart(ctx, store, save)
	}
	result.Done = !rehydrating && err == nil
	return result, err
}

// isArchivedPart reports whether an object is a shard or a manifest, and is in the archive.
func isArchivedPart(info tier.Info) bool {
	_, isShard := format.ParseShardFile(info.Name)
	return info.Class == tier.Archive && (isShard || info.Name == format.ManifestFile)
}

func hasArchivedPart(ctx context.Context, store tier.Store, save format.Location) (bool, error) {
	infos, err := object.List(ctx, store, save.Dir())
	return slices.ContainsFunc(infos, isArchivedPart), err
}

// Rehydrate starts to bring a checkpoint out of the archive, whether Cairn or a rule of the
// storage account put it there. A call that finds that all its objects have arrived makes
// the checkpoint restorable again.
func Rehydrate(ctx context.Context, store tier.Store, cat *catalog.Catalog, row *catalog.Row) error {
	inArchive := false
	for _, id := range row.Saves() {
		found, err := hasArchivedPart(ctx, store, cat.Locate(id))
		if err != nil {
			return err
		}
		inArchive = inArchive || found
	}
	_, tiered := store.(tier.Classer)
	switch {
	case !inArchive && !row.Archived():
		return nil
	case inArchive && !tiered:
		return errCannotRehydrate(store, cat, row)
	}
	cat, err := catalog.Update(ctx, store, func(c *catalog.Catalog) error {
		if tiered {
			c.BeginRehydration(row.ID, time.Now())
		} else { // the run's files have been moved to another kind of store
			c.MarkHot(row.ID, time.Now())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return move(ctx, store, cat)
}
