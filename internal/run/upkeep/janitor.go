package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// View is what a job knows of the catalog.
type View interface {
	// Catalog returns the newest catalog that the job has read.
	Catalog() *catalog.Catalog
	// Changed returns a channel that is closed when Catalog or Err may have changed.
	Changed() <-chan struct{}
	// Err is not nil once the job can commit nothing more.
	Err() error
}

// Janitor tidies a job's store whenever the floor has risen. It also prunes, if the policy
// is one that [Retain] cannot apply. It runs on rank 0, and no save or commit waits for it.
type Janitor struct {
	store tier.Store
	view  View
	log   *slog.Logger

	// lock is held during a pass, and guards the rest. It is a channel so that a wait for it can
	// be cancelled.
	lock   chan struct{}
	floor  format.ID        // as of the last pass
	tidied *catalog.Catalog // of the last pass, unless that failed
	listed int              // how many saves there were when they were last listed
	passes int              // since then
}

// NewJanitor returns a janitor, which does nothing until Run or CatchUp is called.
func NewJanitor(store tier.Store, view View, log *slog.Logger) *Janitor {
	return &Janitor{store: store, view: view, log: log, lock: make(chan struct{}, 1)}
}

// Run works until ctx ends or the job can commit no more.
func (j *Janitor) Run(ctx context.Context) {
	for {
		changed := j.view.Changed()
		if j.view.Err() != nil {
			return
		}
		j.pass(ctx, false)
		if err := wait.For(ctx, changed, time.Hour); err != nil {
			return
		}
	}
}

// CatchUp returns when the whole store has been tidied up to the current floor. It may be called
// while Run is running.
func (j *Janitor) CatchUp(ctx context.Context) { j.pass(ctx, true) }

// pass tidies if the floor has risen. A failure is logged, and the work is tried again when the
// floor next rises.
func (j *Janitor) pass(ctx context.Context, thorough bool) {
	select {
	case j.lock <- struct{}{}:
		defer func() { <-j.lock }()
	case <-ctx.Done():
		return
	}
	cat := j.view.Catalog()
	if thorough && (j.passes > 0 || cat.Floor != j.floor) {
		j.floor, j.tidied = format.ID{}, nil
	}
	if cat.Floor == j.floor {
		return
	}
	j.floor = cat.Floor
	var err error
	// Nothing is pruned until one of this job's own saves is settled, because its restore
	// may yet need to fall back to an older checkpoint.
	if needsStore(cat.Policy) && cat.LastSettled() > 0 {
		_, cat, err = Prune(ctx, j.store, nil, false)
	}
	if cat != nil {
		err = errors.Join(err, j.tidy(ctx, cat))
	}
	if err != nil && ctx.Err() == nil {
		j.log.Warn("failed to tidy the store", "error", err)
	}
}

// tidy lists all the saves at first, after a failure, and then the more seldom the more there are.
// So a run that keeps every checkpoint lists a few entries for each commit, however long it is.
func (j *Janitor) tidy(ctx context.Context, cat *catalog.Catalog) (err error) {
	const entriesPerPass = 8
	if before := j.tidied; j.passes < j.listed/entriesPerPass && before != nil && before.Term() == cat.Term() && !before.Salvaging() {
		j.passes++
		err = tidySince(ctx, j.store, before, cat)
	} else {
		j.passes = 0
		j.listed, err = tidyAll(ctx, j.store, cat)
	}
	j.tidied = cat
	if err != nil {
		j.tidied = nil
	}
	return err
}
