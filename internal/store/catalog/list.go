package catalog

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// NewestGeneration returns the highest generation among the given saves of a run and the
// run's messages in the store. It is 0 if there are none.
func NewestGeneration(ctx context.Context, store tier.Store, run uuid.UUID, saves []format.ID) (int64, error) {
	generations, err := ListGroups(ctx, store, run)
	for _, id := range saves {
		generations = append(generations, id.Generation)
	}
	return slices.Max(append(generations, 0)), err
}

// ListGroups returns the generations that have messages in the store.
func ListGroups(ctx context.Context, store tier.Store, run uuid.UUID) ([]int64, error) {
	infos, err := object.List(ctx, store, format.GroupDir(run))
	var generations []int64
	for _, info := range infos {
		if n, ok := format.ParseNumber(info.Name); ok && info.Dir {
			generations = append(generations, n)
		}
	}
	return generations, err
}

// ListRuns returns the runs that have saves in a store.
func ListRuns(ctx context.Context, store tier.Store) ([]uuid.UUID, error) {
	infos, err := object.List(ctx, store, format.SavesDir)
	var runs []uuid.UUID
	for _, info := range infos {
		if run, err := uuid.Parse(info.Name); err == nil && info.Dir && run.String() == info.Name {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// ListSaves returns the ids that have a directory in the store, ascending.
func ListSaves(ctx context.Context, store tier.Store, run uuid.UUID) ([]format.ID, error) {
	infos, err := object.List(ctx, store, format.RunDir(run))
	var ids []format.ID
	for _, info := range infos {
		if id, ok := format.ParseID(info.Name); ok && info.Dir {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, format.ID.Compare)
	return ids, err
}
