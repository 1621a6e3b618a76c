package doctor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	writeGrace     = 3 * time.Second
	cleanUpTimeout = 15 * time.Second
)

// beginWrite notes that the clean-up must remove a probe, and returns the context to
// write it with. That context outlasts ctx a little, since a write that is cancelled
// halfway could land after the clean-up.
func (e *exam) beginWrite(ctx context.Context, probe string) (context.Context, context.CancelFunc) {
	if name := e.name(probe); !slices.Contains(e.written, name) {
		e.written = append(e.written, name)
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// cleanUp runs even when ctx has ended. It adds a check only if it fails.
func (e *exam) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if len(e.written) > 0 {
		err := e.Store.Remove(ctx, e.written...)
		if err == nil {
			err = e.Store.Remove(ctx, e.dir)
		}
		if err != nil {
			e.record("clean_up", failed(err, "delete "+e.dir+" from the store with a credential that may; no job needs it"))
		}
	}
	// The store may be inside the spool, or the other way round.
	slices.SortFunc(e.absent, func(a, b string) int { return len(b) - len(a) })
	for _, dir := range e.absent {
		_ = os.Remove(dir) // it fails if a job has put something there meanwhile
	}
}

// absentDirs returns those of path and its parents that do not exist.
func absentDirs(path string) (dirs []string) {
	if path == "" {
		return nil
	}
	for path = filepath.Clean(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		dirs = append(dirs, path)
	}
	return dirs
}
