package cli

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/dir"
	"github.com/cairnckpt/cairn/tier/open"
)

// openStore returns the store at location, and makes no request. The commands never
// close a store, since the process exits when they end.
func (a *app) openStore(ctx context.Context, location string) (tier.Store, error) {
	return open.With(ctx, location, open.Options{Dir: dir.Options{Shared: a.shared}, Azure: a.azure})
}

// run is a run together with its store.
type run struct {
	*checkpoint.Run
	store tier.Store
}

// openRun opens a run, which need not exist yet.
func (a *app) openRun(ctx context.Context, location string, opts checkpoint.RunOptions) (run, error) {
	store, err := a.openStore(ctx, location)
	if err != nil {
		return run{}, err
	}
	r, err := checkpoint.OpenRun(ctx, store, a.withGlobals(opts))
	return run{r, store}, err
}

// openExisting is openRun for a command that has nothing to do without a run.
func (a *app) openExisting(ctx context.Context, location string, opts checkpoint.RunOptions) (run, error) {
	r, err := a.openRun(ctx, location, opts)
	if err == nil {
		err = checkUsed(ctx, r.store)
	}
	return r, err
}

// checkUsed gives errNoRun for a store that was never written to. To the library
// that is an empty run, but more often than not the location is mistyped.
func checkUsed(ctx context.Context, store tier.Store) error {
	cat, err := catalog.Load(ctx, store)
	if err == nil && cat.Generation == 0 {
		return fmt.Errorf("%w at %s: nothing has ever been saved there; check the location", errNoRun, store)
	}
	return err
}

// explainEmpty says on standard error why a listing has no checkpoints.
func (a *app) explainEmpty(ctx context.Context, store tier.Store) {
	if err := checkUsed(ctx, store); err != nil {
		a.stderr.say("%v", err)
	} else {
		a.stderr.say("the run at %s has no checkpoints yet; `cairn status STORE` says why", store)
	}
}

// noteStepBack warns if the checkpoint just added is now the latest although the run
// has one of a higher step. A user who only meant to store it may not expect that
// the next job restores it.
func (a *app) noteStepBack(ctx context.Context, r run, added checkpoint.Checkpoint) {
	all, _ := r.List(ctx) // the note is not worth failing for
	all = slices.DeleteFunc(all, func(c checkpoint.Checkpoint) bool { return c.Status != checkpoint.StatusOK })
	if len(all) == 0 || all[len(all)-1].ID != added.ID {
		return
	}
	for _, c := range slices.Backward(all) {
		if c.Step > added.Step {
			a.stderr.say("note that a job now restores %s, although the store has %s", named(added), named(c))
			return
		}
	}
}

func (a *app) withGlobals(opts checkpoint.RunOptions) checkpoint.RunOptions {
	level := slog.LevelWarn
	if a.verbose {
		level = slog.LevelDebug
	}
	opts.Logger, opts.SharedSpool = a.stderr.logger(level), a.shared
	return opts
}

// progress shows a bar until the command reports or fails. It returns the
// function that moves the bar, or nil if none is shown.
func (a *app) progress(label string) func(done, total int64) {
	if a.quiet {
		return nil
	}
	return a.stderr.startProgress(label)
}
