package checkpoint

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// DeleteOptions are the settings of [Run.Delete].
type DeleteOptions struct {
	// DryRun makes the same checks, and changes nothing.
	DryRun bool
	// Force goes ahead at once, even if a job, an import or a copy is writing to the run.
	Force bool
	// Pinned deletes the run even if some of its checkpoints are pinned or tagged.
	Pinned bool
}

// Deleted is what [Run.Delete] did, or would do.
type Deleted struct {
	Checkpoints []Checkpoint // oldest first
	Bytes       int64        // that they took
	// Emptied says that the run is still there, with no checkpoint. That is so if a job was alive,
	// which learns from the catalog that it must stop, or if files that are not the run's lie
	// among its saves. Call Delete again once they have gone.
	Emptied bool
	// Left has the names at the top of the store that are still there. A dry run does not list them.
	Left []string
}

// Delete deletes the whole run: every checkpoint, every save that has not committed, and the
// catalog. It touches only Cairn's own objects, and no spool.
//
// It gives [ErrProtected] if a checkpoint is pinned, tagged or being read, and treats a job that
// has not closed as [Run.Import] does. All checkpoints go in one step, before any object does. So
// a call that is interrupted leaves either the whole run or an empty one, and can be made again.
func (r *Run) Delete(ctx context.Context, opts DeleteOptions) (Deleted, error) {
	if err := r.checkWritable(); err != nil && !opts.DryRun {
		return Deleted{}, err
	}
	cat, err := catalog.LoadForWrite(ctx, r.store)
	if err != nil {
		return Deleted{}, err
	}
	if cat.Generation == 0 {
		return Deleted{}, fmt.Errorf("%w: %s has no run", ErrNotFound, r.store)
	}
	if err := cat.CheckUnmarked(time.Now()); err != nil && !opts.Pinned { // This spares the wait for a dead job.
		return Deleted{}, err
	}
	how, err := r.takeover(ctx, cat, opts.Force)
	if err != nil {
		return Deleted{}, err
	}

	result := Deleted{Emptied: opts.Force && r.seemsLive(ctx, cat)}
	launch := catalog.ToolLaunch("")
	empty := func(c *catalog.Catalog) error {
		if len(c.Rows) > 0 { // There are none if a swap has landed and is repeated.
			result.Checkpoints = describeAll(c.Rows)
			result.Bytes, _ = upkeep.Usage(c.Rows)
		}
		return c.Empty(launch, how, opts.Pinned, time.Now())
	}
	if opts.DryRun {
		err = empty(cat)
	} else {
		cat, err = upkeep.UpdateMakingRoom(ctx, r.store, empty)
	}
	if err != nil {
		return Deleted{}, err
	}
	if opts.DryRun {
		return result, nil
	}
	return result.erase(ctx, r, cat)
}

func (d Deleted) erase(ctx context.Context, r *Run, emptied *catalog.Catalog) (Deleted, error) {
	gone, err := upkeep.Erase(ctx, r.store, emptied, d.Emptied)
	d.Emptied = !gone || err != nil
	if err != nil {
		return d, fmt.Errorf("the run has no checkpoints now, but some of its objects remain; delete it again: %w", err)
	}
	files, _ := object.AsFiles(r.store)
	infos, err := object.List(ctx, files, "")
	for _, info := range infos {
		d.Left = append(d.Left, info.Name)
	}
	slices.Sort(d.Left)
	return d, err
}
