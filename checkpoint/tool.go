package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// toolSave describes a checkpoint that is made without a job: an import or a copy.
type toolSave struct {
	// launchID, unless it is empty, lets a later try carry on with this one's shards.
	launchID string
	force    bool
	// upload puts the shards under the given save. They may borrow from the given catalog.
	upload func(*catalog.Catalog, format.Location) error
	// also, if it is set, makes further changes in the swap that commits the save.
	also func(*catalog.Catalog, format.ID)
}

// takeover says on what grounds a tool may begin a generation after that of cat. If a job has
// not closed, it waits until it knows whether that job is alive.
func (r *Run) takeover(ctx context.Context, cat *catalog.Catalog, force bool) (catalog.Takeover, error) {
	if force || !cat.Busy() {
		return catalog.Takeover{Force: force}, nil
	}
	liveness, err := pulse.Confirm(ctx, group.LastLaunch(r.store, cat), r.log)
	switch {
	case err != nil:
		return catalog.Takeover{}, fmt.Errorf("%w, and whether it is alive could not be told: %w", ErrBusy, err)
	case liveness == pulse.Live:
		return catalog.Takeover{}, fmt.Errorf("%w: generation %d is alive. Stop it, or force this (--force), which stops it and gives up its uncommitted saves",
			ErrBusy, cat.Generation)
	case liveness == pulse.Dead:
		return catalog.Takeover{Dead: cat.Term()}, nil
	}
	return catalog.Takeover{}, nil
}

// commitAsTool begins a generation, commits one checkpoint in it, and closes it.
func (r *Run) commitAsTool(ctx context.Context, save toolSave) (Checkpoint, error) {
	cat, err := r.loadForWrite(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	how, err := r.takeover(ctx, cat, save.force)
	if err != nil {
		return Checkpoint{}, err
	}
	launch := catalog.ToolLaunch(save.launchID)
	cat, err = catalog.Update(ctx, r.store, func(c *catalog.Catalog) error { return c.BeginTool(launch, how) })
	if err != nil {
		return Checkpoint{}, err
	}
	term, id := cat.Term(), format.ID{Generation: cat.Generation, Seq: 1}
	if err := save.upload(cat, cat.Locate(id)); err != nil {
		return Checkpoint{}, err
	}

	committer := commit.Committer{Store: r.store, Term: term, SavedIn: term}
	err = committer.Commit(ctx, commit.Request{ID: id, Also: func(c *catalog.Catalog) {
		_ = c.Close(term) // it fails only for a fenced term, and this one has just committed
		if save.also != nil {
			save.also(c, id)
		}
	}})
	if fault.Classify(err) == fault.BadSave {
		// These shards will never commit. While the save is pending, every later try would
		// carry on with them. If a later launch has collected them, this adds ErrFenced.
		_, abandonErr := catalog.Update(ctx, r.store, func(c *catalog.Catalog) error { return c.Abandon(term, id) })
		err = errors.Join(err, abandonErr)
	}
	if err != nil {
		return Checkpoint{}, fmt.Errorf("commit: %w", err)
	}
	return r.Find(ctx, WithID(ID(id)))
}
