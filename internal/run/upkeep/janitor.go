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

// View is a job's knowledge of the catalog.
type View interface {
	Catalog() *catalog.Catalog
	Changed() <-chan struct{}
	Err() error
}

// Janitor tidies a job's store whenever the floor has risen. No save or commit
// ever waits for it.
type Janitor struct {
	store tier.Store
	view  View
	log   *slog.Logger
	turn  chan struct{} // guards floor
	floor format.ID     // as of the last pass
}

// NewJanitor returns a janitor, to be Run.
func NewJanitor(store tier.Store, view View, log *slog.Logger) *Janitor {
	return &Janitor{store: store, view: view, log: log, turn: make(chan struct{}, 1)}
}

// Run works until ctx ends or the job can commit no more.
func (j *Janitor) Run(ctx context.Context) {
	for {
		changed := j.view.Changed()
		if j.view.Err() != nil {
			return
		}
		j.CatchUp(ctx)
		if wait.For(ctx, changed, time.Hour) != nil {
			return
		}
	}
}

// CatchUp returns when the store has been tidied up to the current floor. What
// fails is logged, and tried again after the next commit.
func (j *Janitor) CatchUp(ctx context.Context) {
	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return
	}
	cat := j.view.Catalog()
	if cat.Floor == j.floor {
		return
	}
	j.floor = cat.Floor
	var err error
	// Not before the job's first commit: its restore may need to fall back.
	if NeedsStore(cat.Policy) && cat.Floor.Seq > 0 {
		_, cat, err = Prune(ctx, j.store, nil, false)
	}
	if cat != nil {
		err = errors.Join(err, Tidy(ctx, j.store, cat))
	}
	if err != nil && ctx.Err() == nil {
		j.log.Warn("failed to tidy the store", "error", err)
	}
}
