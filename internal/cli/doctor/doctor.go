// Package doctor checks that a job could use a store and a spool, and says how to
// fix what it could not. It writes only under a name of its own, and removes that.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/advice"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/tier"
)

// Config says what to check.
type Config struct {
	Store tier.Store
	// Spool is a spool directory to check too, if any.
	Spool string
	// Shared leaves the permissions of spool files to the umask.
	Shared bool
	// Size is how many bytes each throughput check moves. The default is 32 MiB.
	Size int64
	// Create makes the store's container, bucket or directory first, if it is missing.
	Create bool
	// Trainer, if it is set, asks for the full checks. It returns a command that calls [Train]
	// with this store, and that they may kill.
	Trainer func() (*exec.Cmd, error)
	// Progress, if not nil, is told how far the throughput checks have come.
	Progress func(done, total int64)
}

// Result is how a check came out.
type Result string

// The results.
const (
	OK      Result = "ok"
	Warning Result = "warning" // a job would start, and might not last or might cost too much
	Failed  Result = "failed"
	Skipped Result = "skipped" // it needs a check that did not pass
)

// Check is one finding.
type Check struct {
	Name   string
	Result Result
	Detail string
	Fix    string // of a warning or a failure
}

// Run makes the checks. If ctx ends, it cleans up and returns those that it made.
// It cannot remove objects from a store that forbids deleting, and names them.
func Run(ctx context.Context, cfg Config) []Check {
	cfg.Size = cmp.Or(cfg.Size, 32<<20)
	e := &exam{Config: cfg, dir: dirPrefix + uuid.NewString(), results: map[string]Result{}}
	if filepath.IsAbs(cfg.Store.String()) {
		e.root = cfg.Store.String()
	}
	if e.Create {
		e.try(ctx, "create", e.createStore)
	}
	e.absent = append(absentDirs(e.root), absentDirs(e.Spool)...)

	e.try(ctx, "credentials", e.credentials)
	e.try(ctx, "catalog", e.catalog, "credentials")
	e.try(ctx, "write", e.write, "credentials")
	e.try(ctx, "read", e.read, "write")
	e.try(ctx, "list", e.list, "write")
	e.try(ctx, "create_only", e.createOnly, "write", "read")
	e.try(ctx, "swap", e.swap, "write")
	e.try(ctx, "delete", e.delete, "write")
	if e.root != "" {
		e.try(ctx, "store_space", e.storeSpace, "write")
	}
	// Nothing large is written that could not be removed again.
	e.try(ctx, "upload", e.upload, "delete", "store_space")
	e.try(ctx, "download", e.download, "upload", "read")
	if e.Spool != "" {
		e.try(ctx, "spool_write", e.spoolWrite)
		e.try(ctx, "spool_space", e.spoolSpace, "spool_write")
		e.try(ctx, "spool_speed", e.spoolSpeed, "spool_write", "spool_space")
	}
	for _, note := range advice.From(e.Store) {
		c := Check{Result: OK, Detail: note.Detail, Fix: note.Fix}
		if note.Fix != "" {
			c.Result = Warning
		}
		e.record(note.Topic, c)
	}
	e.noteLeftovers(ctx)
	if e.Trainer != nil {
		e.tryFully(ctx)
	}
	e.cleanUp(ctx)
	return e.checks
}

// exam is the state of one Run.
type exam struct {
	Config
	root    string // the store's directory, or "" if it is not on a file system
	dir     string // the name in the store that all probes are under
	checks  []Check
	results map[string]Result

	mu    sync.Mutex
	moved int64 // by the throughput checks

	stateBytes, shardBytes int64 // of the newest checkpoint, and of one rank's part

	written []string // objects that may exist
	nested  bool     // The full checks have made stores below dir.
	absent  []string // directories that did not exist before
}

// try makes a check, unless one that it needs has failed or was skipped.
func (e *exam) try(ctx context.Context, name string, check func(context.Context) Check, needs ...string) {
	if ctx.Err() != nil {
		return
	}
	for _, need := range needs {
		if r := e.results[need]; r == Failed || r == Skipped {
			e.record(name, Check{Result: Skipped, Detail: "needs " + need})
			return
		}
	}
	// A check that was cut short has found nothing out.
	if c := check(ctx); ctx.Err() == nil {
		e.record(name, c)
	}
}

func (e *exam) record(name string, c Check) {
	c.Name, e.results[name] = name, c.Result
	e.checks = append(e.checks, c)
}

func passed(format string, args ...any) Check {
	return Check{Result: OK, Detail: fmt.Sprintf(format, args...)}
}

func failed(err error, fix string) Check { return Check{Result: Failed, Detail: err.Error(), Fix: fix} }

// advance counts bytes that a throughput check has moved.
func (e *exam) advance(n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	total := 2 * e.Size
	if e.Spool != "" {
		total += e.Size
	}
	e.moved += int64(n)
	if e.Progress != nil {
		e.Progress(e.moved, total)
	}
}

func (e *exam) speedSince(start time.Time) Check {
	rate := float64(e.Size) / max(time.Since(start).Seconds(), 1e-6)
	return passed("about %s/s, over %s", units.FormatBytes(int64(rate)), units.FormatBytes(e.Size))
}
