package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// FindOptions are the settings of [FindRuns].
type FindOptions struct {
	// Depth is how many levels of directories to search below the root. The default is all.
	Depth int
}

// FoundRun is a run as [FindRuns] saw it.
type FoundRun struct {
	Path  string     // below the root, with slashes; "." for the root itself
	Store tier.Store // for [OpenRun]; it need not be closed
	// Err says why the run could not be read. The fields below are then zero.
	Err error

	Name string // the [Config.RunName] of its jobs
	// Liveness is as in [JobStatus], but nothing is watched. So on a store that cannot tell the
	// time, it is unknown for a job that has not closed.
	Liveness    Liveness
	Checkpoints int
	StoredBytes int64 // as the Total of [Run.Usage]

	catalog *catalog.Catalog
}

// Find is [Run.Find] on the run as it was seen. It makes no request.
func (f FoundRun) Find(which Selector) (Checkpoint, error) {
	if f.catalog == nil {
		return Checkpoint{}, errors.Join(ErrNotFound, f.Err)
	}
	row, err := which.find(f.catalog, f.Store)
	if err != nil {
		return Checkpoint{}, err
	}
	return describe(row), nil
}

// FindRuns returns the runs in a store and in the directories below it, ordered by path. The store
// must be a [tier.Nester], as those of package tier/open are.
//
// It searches many directories at once, and lists no run's saves. A run takes three requests, or
// up to six if its job has not closed. It follows no symbolic link, and passes over the names that
// start with a dot.
//
// It carries on past a directory that cannot be listed, and then returns both the runs that it
// found and an error. A run that cannot be read is returned with its Err.
func FindRuns(ctx context.Context, root tier.Store, opts FindOptions) ([]FoundRun, error) {
	if _, ok := root.(tier.Nester); !ok {
		return nil, fmt.Errorf("%v cannot be searched for runs: %w", root, errors.ErrUnsupported)
	}
	s := search{FindOptions: opts, turns: make(chan struct{}, object.Parallel)}
	s.visit(ctx, root, ".", 0)
	s.visits.Wait()
	slices.SortFunc(s.runs, func(a, b FoundRun) int { return strings.Compare(a.Path, b.Path) })
	if ctx.Err() != nil {
		return s.runs, context.Cause(ctx)
	}
	return s.runs, errors.Join(s.failures...)
}

// search is the state of one call to FindRuns.
type search struct {
	FindOptions
	turns  chan struct{} // has an item for each goroutine that is visiting
	visits sync.WaitGroup

	mu       sync.Mutex
	runs     []FoundRun
	failures []error
}

// visit looks for a run in one directory, and then in those below it.
func (s *search) visit(ctx context.Context, store tier.Store, at string, depth int) {
	files, _ := object.AsFiles(store)
	infos, err := object.List(ctx, files, "")
	run, isRun := identifyRun(ctx, store, infos)
	run.Path = at
	s.mu.Lock()
	if err != nil {
		s.failures = append(s.failures, fmt.Errorf("search %s: %w", store, err))
	} else if isRun {
		s.runs = append(s.runs, run)
	}
	s.mu.Unlock()

	parent, nests := store.(tier.Nester)
	if !nests || s.Depth > 0 && depth == s.Depth {
		return
	}
	for _, info := range infos {
		if !info.Dir || isRun && isPartOfRun(info) || ctx.Err() != nil {
			continue
		}
		below := func() { s.visit(ctx, parent.Below(info.Name), path.Join(at, info.Name), depth+1) }
		select {
		case s.turns <- struct{}{}:
			s.visits.Go(func() {
				defer func() { <-s.turns }()
				below()
			})
		default: // To wait for a turn while holding one could deadlock.
			below()
		}
	}
}

func isPartOfRun(info tier.Info) bool {
	return slices.Contains([]string{format.CatalogName, format.CatalogDir, format.SavesDir, format.GroupsDir}, info.Name)
}

// identifyRun reads the run in a directory that has the given entries, if there is one.
func identifyRun(ctx context.Context, store tier.Store, infos []tier.Info) (run FoundRun, isRun bool) {
	has := func(name string, isDir bool) bool {
		return slices.ContainsFunc(infos, func(info tier.Info) bool { return info.Name == name && info.Dir == isDir })
	}
	likely := has(format.CatalogDir, true) || has(format.SavesDir, true)
	if !likely && !has(format.CatalogName, false) {
		return run, false
	}
	cat, err := catalog.LoadSole(ctx, store)
	if err == nil && cat.Generation == 0 || errors.Is(err, ErrLostCatalog) && !likely { // The names are somebody else's.
		return run, false
	}
	var liveness Liveness
	if err == nil {
		liveness, err = glance(ctx, store, cat)
	}
	if err != nil {
		return FoundRun{Store: store, Err: err}, true
	}
	run = FoundRun{Store: store, Name: cat.Name, Liveness: liveness, Checkpoints: len(cat.Rows), catalog: cat}
	run.StoredBytes, _ = upkeep.Usage(cat.Rows)
	return run, true
}

// glance says whether a catalog's last launch is alive, without waiting to be sure.
func glance(ctx context.Context, store tier.Store, cat *catalog.Catalog) (Liveness, error) {
	switch {
	case cat.Phase == catalog.Closed:
		return LivenessClosed, nil
	case !cat.Busy():
		return LivenessUnknown, nil
	}
	survey, err := pulse.Glance(ctx, group.LastLaunch(store, cat))
	return jobLiveness(survey), err
}
