package cli

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// The search for a run near a location is only for a hint, so it does not go far.
const (
	nearbyLevels   = 3
	nearbyPatience = 5 * time.Second
)

// checkUsed gives errNoRun for a store that was never written to. To the library
// that is an empty run, but more often than not the location is mistyped.
func (a *app) checkUsed(ctx context.Context, at place) error {
	cat, err := catalog.Load(ctx, at.store)
	if err == nil && cat.Generation == 0 {
		return fmt.Errorf("%w at %s: %s", errNoRun, at.store, a.nearby(ctx, at))
	}
	return err
}

// nearby names the runs below a place that has none, or the run above it.
func (a *app) nearby(ctx context.Context, at place) string {
	ctx, cancel := context.WithTimeout(ctx, nearbyPatience)
	defer cancel()
	below, _ := checkpoint.FindRuns(ctx, at.store, checkpoint.FindOptions{Depth: nearbyLevels})
	switch {
	case len(below) == 1:
		return fmt.Sprintf("there is one below it, at %s", below[0].Store)
	case len(below) > 1:
		return fmt.Sprintf("there are %d below it, such as %s; `cairn runs PATH` lists them", len(below), below[0].Store)
	}
	for range nearbyLevels + 1 { // A checkpoint's files are four levels down.
		var err error
		at, err = a.openPlace(ctx, at.parent())
		if err != nil {
			break
		}
		if cat, err := catalog.Load(ctx, at.store); err == nil && cat.Generation > 0 {
			return fmt.Sprintf("it is inside the run at %s", at.store)
		}
	}
	return "nothing has ever been saved there; check the location"
}

// parent returns the location one level up. A URL keeps its credential.
func (p place) parent() string {
	if dir := p.store.String(); filepath.IsAbs(dir) {
		return filepath.Dir(dir)
	}
	u, err := url.Parse(p.location)
	if err != nil {
		return ""
	}
	u.Path, u.RawPath = path.Dir(path.Clean("/"+u.Path)), ""
	return u.String()
}
