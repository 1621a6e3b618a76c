package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
)

// SpooledRun is what a spool holds of one run.
type SpooledRun struct {
	// Name is short, and tells the run from the others in the spool.
	Name string
	// Store is where the run's job saved to, without any credential. The first release did not
	// record that, and it is then empty.
	Store    string
	Modified time.Time // when one of its files was last written

	// CacheBytes is what can be deleted at no more cost than a download.
	CacheBytes int64
	// UndrainedBytes is what may be the only copy of a save, or is being written. The spool cannot
	// see that a save has been committed from another node, or given up, until a job or
	// [Run.Drain] has run here.
	UndrainedBytes int64
	Undrained      []SpooledSave // oldest first
}

// SpooledSave is a save of which a spool may have the only copy.
type SpooledSave struct {
	ID    ID
	Step  int64 // -1 if none of its shards can be read
	Ranks []int // whose shards are here
}

// ListSpool says what a spool directory holds, with the runs that were used longest ago first.
// Spools that are directly in the directory count as part of it. It asks no store, and is safe
// beside any job. If some runs cannot be read, as another user's cannot, it returns both the
// others and an error.
func ListSpool(ctx context.Context, dir string) ([]SpooledRun, error) {
	tenants, err := inventory(ctx, dir)
	var runs []SpooledRun
	for _, t := range tenants {
		if len(t.Items) > 0 {
			runs = append(runs, describeTenant(t))
		}
	}
	return runs, err
}

// CleanOptions are the settings of [CleanSpool].
type CleanOptions struct {
	// DryRun only says what would be freed.
	DryRun bool
	// Discard names runs whose undrained saves are to be deleted too, each by its [SpooledRun] Name
	// or Store. Stop their jobs first. A name that fits no run is [ErrNotFound], and nothing is deleted.
	Discard []string
}

// CleanedRun is what [CleanSpool] did to one run, which is described as it was before.
type CleanedRun struct {
	SpooledRun
	FreedBytes int64
	Discarded  bool // its undrained saves went too
}

// CleanSpool deletes the caches in a spool directory, and nothing else unless it is told to by
// name. It is safe beside any job, and touches only Cairn's own files. It carries on past a
// failure, and then returns both what it did and an error.
func CleanSpool(ctx context.Context, dir string, opts CleanOptions) ([]CleanedRun, error) {
	tenants, err := inventory(ctx, dir)
	if len(tenants) == 0 && err != nil {
		return nil, err
	}
	for _, name := range opts.Discard {
		if !slices.ContainsFunc(tenants, func(t *spool.Tenant) bool { return isCalled(t, name) }) {
			return nil, fmt.Errorf("%w: the spool %s has no run %q; `cairn spool ls DIR` lists their names", ErrNotFound, dir, name)
		}
	}
	var runs []CleanedRun
	for _, t := range tenants {
		if ctx.Err() != nil {
			return runs, context.Cause(ctx)
		}
		run := CleanedRun{SpooledRun: describeTenant(t)}
		run.Discarded = slices.ContainsFunc(opts.Discard, func(name string) bool { return isCalled(t, name) })
		run.FreedBytes = run.CacheBytes
		if run.Discarded {
			run.FreedBytes += run.UndrainedBytes
		}
		if !opts.DryRun {
			var cleanErr error
			run.FreedBytes, cleanErr = t.Clean(run.Discarded)
			err = errors.Join(err, cleanErr)
		}
		if len(t.Items) > 0 {
			runs = append(runs, run)
		}
	}
	return runs, err
}

func inventory(ctx context.Context, dir string) ([]*spool.Tenant, error) {
	dir, err := vfs.ExpandHome(dir)
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	roots, err := spool.Find(vfs.OS{}, dir)
	if err != nil {
		return nil, err
	}
	return spool.Inventory(vfs.OS{}, roots...)
}

func tenantName(t *spool.Tenant) string {
	return strings.TrimSuffix(fmt.Sprintf("%.8s.%.4s", t.Run, t.Digest), ".")
}

func isCalled(t *spool.Tenant, name string) bool {
	path, _ := filepath.Abs(name) // A directory is recorded by its absolute path.
	return name == tenantName(t) || name != "" && t.Location != "" && (strings.TrimRight(name, "/") == t.Location || path == t.Location)
}

func describeTenant(t *spool.Tenant) SpooledRun {
	run := SpooledRun{Name: tenantName(t), Store: t.Location, Modified: t.Modified()}
	saves := map[format.ID]*SpooledSave{}
	for _, item := range t.Items {
		if item.Spare {
			run.CacheBytes += item.Size
			continue
		}
		run.UndrainedBytes += item.Size
		if !item.IsWhole() {
			continue
		}
		save := cmp.Or(saves[item.ID], &SpooledSave{ID: ID(item.ID), Step: -1})
		saves[item.ID], save.Ranks = save, append(save.Ranks, item.Rank)
		if step, err := item.Step(); err == nil {
			save.Step = step
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(saves), format.ID.Compare) {
		slices.Sort(saves[id].Ranks)
		saves[id].Ranks = slices.Compact(saves[id].Ranks)
		run.Undrained = append(run.Undrained, *saves[id])
	}
	return run
}
