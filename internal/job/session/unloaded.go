package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/shard"
)

// holdUnloaded runs on rank 0, once the ranks have loaded only some of a checkpoint's values. It
// pins the checkpoint before any rank can save, since the job's saves will lack the others.
//
// A draft must commit first. After a second crash, a salvage would pass it over for those saves.
func (s *Session) holdUnloaded(ctx context.Context, chosen choice) error {
	if s.cfg.StrictRestore || s.cfg.KeepUnloaded < 0 {
		return nil
	}
	if chosen.IsDraft {
		if err := s.awaitDraft(ctx); err != nil && !errors.Is(err, fault.ErrAbandoned) {
			return fmt.Errorf("waiting to keep the values that were not loaded: %w", err)
		}
	}
	now := time.Now().UTC()
	return wait.Retry(ctx, wait.Briefly, func() error {
		_, err := catalog.Update(ctx, s.cfg.Store, func(c *catalog.Catalog) error {
			c.PinUnloaded(chosen.Row.ID, now.Add(s.cfg.KeepUnloaded), now)
			return nil
		})
		return err
	})
}

// reportUnloaded refuses a restore that has left values out, or else warns of them.
func (s *Session) reportUnloaded(from Restored) error {
	const shown = 10
	if len(from.Unloaded) == 0 {
		return nil
	}
	what := fmt.Sprintf("checkpoint %s (step %d) has values that no rank loaded: %s", from.Row.ID, from.Row.Step, place.SomeNames(from.Unloaded, shown))
	if s.cfg.StrictRestore {
		return fmt.Errorf("%w: %s; build the whole model and its optimiser before restoring, or warm-start a new run", shard.ErrMismatch, what)
	}
	if s.cfg.KeepUnloaded > 0 {
		what += fmt.Sprintf("; it is pinned as %q for %s", catalog.UnloadedPin, s.cfg.KeepUnloaded)
	}
	s.cfg.Warn(what)
	return nil
}
