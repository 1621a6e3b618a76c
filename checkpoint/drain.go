package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/run/salvage"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Drained is what [Run.Drain] did.
type Drained struct {
	Shards    int          // how many were uploaded, or found to be stored already
	Committed []Checkpoint // oldest first
	// Waiting says, for each newer save that is still not whole, what it lacks.
	Waiting []string
}

// Drain uploads what a dead job left in this node's spool, and commits the
// newest save that is then whole, after any older ones that are pinned or milestones.
// Run it on each node whose disk survived, and the last to finish makes the commit.
// The next job's [Join] does the same by itself.
//
// Beside a live job it damages nothing, but a commit abandons the older saves that the job
// was still to upload. So it logs a warning if the job seems to be alive, and goes ahead.
//
// The Spool may be one launch's folder in a spool, and spools that are directly in it are drained
// too. If it is some other directory that no job has used, that is an error, unless it is empty or
// the store alone had a save to commit.
func (r *Run) Drain(ctx context.Context) (Drained, error) {
	if r.spoolDir == "" {
		return Drained{}, errors.New("draining needs a Spool")
	}
	root := spool.Root(r.spoolDir)
	roots, noSpool := spool.Find(r.fs, root)
	if noSpool != nil && !errors.Is(noSpool, spool.ErrNoSpool) {
		return Drained{}, noSpool
	}
	cat, err := r.loadStarted(ctx)
	if err != nil {
		return Drained{}, err
	}
	if r.seemsLive(ctx, cat) { // A node that is being drained may be about to go, so there is no time to be sure.
		r.log.Warn("the job is alive, or died in the last minute or so; if it is alive, this may make it skip older saves that it has yet to upload")
	}
	if len(roots) > 0 {
		return r.drainEach(ctx, cat, roots)
	}
	result, err := r.drain(ctx, cat, root)
	if noSpool != nil && len(result.Committed) == 0 {
		return result, errors.Join(err, noSpool)
	}
	r.log.Warn("the directory is no spool that a job has used, so any saves on this node are elsewhere", "directory", root)
	return result, err
}

// drainEach drains spools one after another, as if each were on a node of its own.
func (r *Run) drainEach(ctx context.Context, cat *catalog.Catalog, roots []string) (Drained, error) {
	all, err := r.drain(ctx, cat, roots[0])
	for _, root := range roots[1:] {
		var one Drained
		current, drainErr := r.loadStarted(ctx) // The spool before may have committed a save.
		if drainErr == nil {
			one, drainErr = r.drain(ctx, current, root)
		}
		all = Drained{all.Shards + one.Shards, append(all.Committed, one.Committed...), one.Waiting}
		err = errors.Join(err, drainErr)
	}
	return all, err
}

func (r *Run) drain(ctx context.Context, cat *catalog.Catalog, root string) (Drained, error) {
	from := spool.Open(r.fs, root, cat.Run, r.store.String())
	progress := &fetch.Progress{Report: r.opts.OnProgress}
	s := salvage.Salvager{
		Group:    group.Group{Store: r.store, Term: cat.Term(), World: 1},
		Catalog:  cat,
		Spool:    from,
		Uploader: r.uploader(0, 1),
		Logger:   r.log,
		Command:  true,
		Planned:  func(bytes int64) { progress.Total += bytes },
	}
	s.Uploader.Sent = progress.Add
	holdings, err := salvage.Holdings(s.Spool, cat)
	if err != nil {
		return Drained{}, err
	}
	first, err := s.Plan(ctx, [][]salvage.Holding{holdings})
	if err != nil {
		return Drained{}, err
	}
	report, err := s.Run(ctx, first)
	result := Drained{Shards: report.Shards, Waiting: report.Left}
	if len(report.Committed) > 0 {
		var loadErr error
		if cat, loadErr = catalog.Load(ctx, r.store); loadErr != nil {
			return result, errors.Join(err, loadErr)
		}
	}
	if err := from.MarkSettled(cat); err != nil {
		r.log.Warn("the spool will go on showing some saves as undrained", "error", err)
	}
	for _, id := range report.Committed {
		if row := cat.Row(id); row != nil {
			result.Committed = append(result.Committed, describe(row))
		}
	}
	return result, err
}

// loadStarted loads the catalog for a write, and gives [ErrNotFound] if no job has run.
func (r *Run) loadStarted(ctx context.Context) (*catalog.Catalog, error) {
	cat, err := r.loadForWrite(ctx)
	if err == nil && cat.Generation == 0 {
		return nil, fmt.Errorf("%w: no job has run on %s", ErrNotFound, r.store)
	}
	return cat, err
}

// seemsLive reports whether the catalog's job is alive, or has only just died.
func (r *Run) seemsLive(ctx context.Context, cat *catalog.Catalog) bool {
	liveness, err := glance(ctx, r.store, cat)
	return err == nil && liveness == LivenessLive
}

// DiscardOptions are the settings of [Run.Discard].
type DiscardOptions struct {
	// Force goes ahead at once, even if a job is alive. That job is fenced, and can commit
	// nothing more.
	Force bool
}

// Discard gives up every save that has not committed, in the store and in any
// spool, so that the next job starts from the latest checkpoint. It is the way
// past [ErrSalvage] when the cause cannot be mended. It treats a job that has not
// closed as [Run.Import] does.
func (r *Run) Discard(ctx context.Context, opts DiscardOptions) error {
	cat, err := r.loadStarted(ctx)
	if err != nil {
		return err
	}
	how, err := r.takeover(ctx, cat, opts.Force)
	if err != nil {
		return err
	}
	launch := catalog.ToolLaunch("")
	_, err = upkeep.UpdateMakingRoom(ctx, r.store, func(c *catalog.Catalog) error { return c.Discard(launch, how) })
	return err
}
