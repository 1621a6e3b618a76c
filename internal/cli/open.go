package cli

import (
	"context"
	"log/slog"
	"slices"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/open"
)

// place is a store, and its location as the user gave it, which may hold a secret.
type place struct {
	store    tier.Store
	location string
}

// openPlace makes no request. The commands never close a store, since the process
// exits when they end.
func (a *app) openPlace(ctx context.Context, location string) (place, error) {
	opts := a.stores
	opts.Dir.Shared = a.shared
	store, err := open.With(ctx, location, opts)
	return place{store, location}, err
}

// run is a run together with its place.
type run struct {
	*checkpoint.Run
	place
}

// openRun opens a run, which need not exist yet.
func (a *app) openRun(ctx context.Context, location string, opts checkpoint.RunOptions) (run, error) {
	at, err := a.openPlace(ctx, location)
	if err != nil {
		return run{}, err
	}
	r, err := checkpoint.OpenRun(ctx, at.store, a.withGlobals(opts))
	return run{r, at}, err
}

// openExisting is openRun for a command that has nothing to do without a run.
func (a *app) openExisting(ctx context.Context, location string, opts checkpoint.RunOptions) (run, error) {
	r, err := a.openRun(ctx, location, opts)
	if err == nil {
		err = a.checkUsed(ctx, r.place)
	}
	return r, err
}

// openSnapshot opens one checkpoint of a run. The caller must call closeSnapshot.
func (a *app) openSnapshot(ctx context.Context, location string, which checkpoint.Selector, opts checkpoint.RunOptions) (*checkpoint.Snapshot, error) {
	r, err := a.openExisting(ctx, location, opts)
	if err != nil {
		return nil, err
	}
	return r.Open(ctx, which)
}

func (a *app) closeSnapshot(s *checkpoint.Snapshot) {
	if err := s.Close(); err != nil {
		a.stderr.say("the pin that reading took is left to expire: %v", err)
	}
}

// explainEmpty says on standard error why a listing has no checkpoints.
func (a *app) explainEmpty(ctx context.Context, at place) {
	if err := a.checkUsed(ctx, at); err != nil {
		a.stderr.say("%v", err)
	} else {
		a.stderr.say("the run at %s has no checkpoints yet; `cairn status STORE` says why", at.store)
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
