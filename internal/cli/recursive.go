package cli

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/checkpoint"
)

// runsAtOnce is how many runs a command works on. Each makes many requests at once itself.
const runsAtOnce = 8

// foundJSON starts each item of a report on many runs.
type foundJSON struct {
	Store string `json:"store"`
	Path  string `json:"path"` // below the one that was given
	Error string `json:"error"`
}

func newFoundJSON(f checkpoint.FoundRun) foundJSON {
	doc := foundJSON{Store: f.Store.String(), Path: f.Path}
	if f.Err != nil {
		doc.Error = redact(f.Err.Error())
	}
	return doc
}

// findRuns returns the runs at and below a location. It may return an error as well.
func (a *app) findRuns(ctx context.Context, location string, opts checkpoint.FindOptions) (place, []checkpoint.FoundRun, error) {
	root, err := a.openPlace(ctx, location)
	if err != nil {
		return root, nil, err
	}
	found, err := checkpoint.FindRuns(ctx, root.store, opts)
	return root, found, err
}

func noRunsBelow(root place) error {
	return fmt.Errorf("%w at or below %s; check the location", errNoRun, root.store)
}

// eachRun calls do for every run that could be read, several at a time, and returns the results in
// order. It carries on past a failure, which it puts in that run's Err.
func eachRun[T any](ctx context.Context, a *app, found []checkpoint.FoundRun, opts checkpoint.RunOptions, do func(*checkpoint.Run) (T, error)) []T {
	results := make([]T, len(found))
	var workers errgroup.Group
	workers.SetLimit(runsAtOnce)
	for i := range found {
		f := &found[i]
		if f.Err != nil {
			continue
		}
		workers.Go(func() error {
			opts := a.withGlobals(opts)
			opts.Logger = opts.Logger.With("path", f.Path)
			r, err := checkpoint.OpenRun(ctx, f.Store, opts)
			if err == nil {
				results[i], err = do(r)
			}
			f.Err = err
			return nil
		})
	}
	_ = workers.Wait() // None returns an error.
	return results
}

// failedRuns returns an error that names each run which has one, or nil.
func failedRuns(found []checkpoint.FoundRun) error {
	var failures []error
	for _, f := range found {
		if usage, ok := errors.AsType[usageError](f.Err); ok { // The command line may suit the other runs.
			f.Err = usage.error
		}
		if f.Err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", f.Path, f.Err))
		}
	}
	if failures == nil {
		return nil
	}
	return fmt.Errorf("failed on %d of %s:\n%w", len(failures), count(len(found), "run"), errors.Join(failures...))
}
