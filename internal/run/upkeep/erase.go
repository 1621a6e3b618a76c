package upkeep

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Erase deletes the objects of a run whose catalog has been emptied, and last the catalog, so that
// an erasure which is interrupted can be done again. It reports whether the catalog has gone.
//
// The catalog stays if keepCatalog is set, or if somebody else's files keep a directory of saves
// there. A store with such a directory and no catalog would pass for one that needs a repair.
func Erase(ctx context.Context, store tier.Store, cat *catalog.Catalog, keepCatalog bool) (gone bool, err error) {
	if err := errors.Join(Tidy(ctx, store, cat), catalog.RemoveStrays(ctx, store)); err != nil {
		return false, err
	}
	if err := removeEmptyDirs(ctx, store, cat); err != nil {
		return false, err
	}
	runs, err := catalog.ListRuns(ctx, store)
	if err != nil || len(runs) > 0 || keepCatalog {
		return false, err
	}
	now, err := catalog.Load(ctx, store)
	if err != nil || now.Generation > 0 && now.Term() != cat.Term() { // A new job has the store now.
		return false, err
	}
	// Stores have no conditional delete. A job that joins at this very moment loses its catalog, and
	// stops with ErrLostCatalog.
	return true, store.Remove(ctx, format.CatalogName)
}

func removeEmptyDirs(ctx context.Context, store tier.Store, cat *catalog.Catalog) error {
	files, _ := object.AsFiles(store)
	top, err := object.List(ctx, files, "")
	for _, dir := range []string{format.RunDir(cat.Run), format.GroupDir(cat.Run)} {
		parent := path.Dir(dir)
		err = errors.Join(err, store.Remove(ctx, dir))
		if slices.Contains(top, tier.Info{Name: parent, Dir: true}) { // A file of that name is somebody else's.
			err = errors.Join(err, store.Remove(ctx, parent))
		}
	}
	return err
}
