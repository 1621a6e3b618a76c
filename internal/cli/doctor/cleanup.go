package doctor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/store/object"
)

const (
	writeGrace         = 3 * time.Second
	cleanUpTimeout     = 15 * time.Second
	fullCleanUpTimeout = 2 * time.Minute
)

// dirPrefix starts the name of each doctor's own directory in the store. A UUID follows it.
const dirPrefix = "doctor-"

// noteLeftovers adds a warning if the store has another doctor's directory. That doctor
// may still be running, so the directory is not this one's to remove.
func (e *exam) noteLeftovers(ctx context.Context) {
	if e.results["list"] != OK {
		return
	}
	infos, _ := object.List(ctx, e.Store, "") // The check of listing has been made.
	var others []string
	for _, info := range infos {
		if id, ok := strings.CutPrefix(info.Name, dirPrefix); ok && uuid.Validate(id) == nil && info.Name != e.dir {
			others = append(others, info.Name)
		}
	}
	if others != nil {
		e.record("leftovers", Check{
			Result: Warning, Detail: "another doctor is running, or was killed and left " + strings.Join(others, ", "),
			Fix: "if none is running, delete that from the store; no job needs it",
		})
	}
}

// beginWrite notes that the clean-up must remove a probe, and returns the context to
// write it with.
func (e *exam) beginWrite(ctx context.Context, probe string) (context.Context, context.CancelFunc) {
	if name := e.name(probe); !slices.Contains(e.written, name) {
		e.written = append(e.written, name)
	}
	return outlast(ctx)
}

// outlast returns a context that ends a little after ctx, since a write that is cancelled
// halfway could land after the clean-up.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// cleanUp runs even when ctx has ended. It adds a check only if it fails.
func (e *exam) cleanUp(ctx context.Context) {
	timeout := cleanUpTimeout
	if e.nested {
		timeout = fullCleanUpTimeout
		if ctx.Err() != nil {
			time.Sleep(writeGrace) // for what the job had on its way when it was cut short
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	if len(e.written) > 0 {
		err := e.Store.Remove(ctx, e.written...)
		// Only a listing shows what the full checks made, or an upload that was cut short.
		if err == nil && (e.nested || e.results["list"] == OK) {
			err = e.empty(ctx, e.dir)
		}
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

// empty removes all that is below one of the doctor's own directories.
func (e *exam) empty(ctx context.Context, dir string) error {
	store := object.WithUnfinished(e.Store)
	infos, err := object.List(ctx, store, dir)
	var names []string
	for _, info := range infos {
		name := dir + "/" + info.Name
		names = append(names, name)
		if info.Dir {
			err = errors.Join(err, e.empty(ctx, name))
		}
	}
	return errors.Join(err, store.Remove(ctx, names...))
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
