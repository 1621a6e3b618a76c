package checkpoint

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/cairnckpt/cairn/internal/job/machine"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// RunOptions are the settings of a [Run]. The zero value works.
type RunOptions struct {
	// ReadOnly keeps the run from writing to the store. Reading takes no pin and
	// records no access or damage, and calls that change the run give
	// [tier.ErrDenied]. Without ReadOnly, reading tries those writes, and still works
	// if the credentials do not allow them. In either case, on a network file system
	// [Run.Status] tries to make and remove an empty file, to read the server's clock.
	ReadOnly bool
	// Spool is this node's spool directory. Loads look there first, and
	// [Run.Prefetch] and [Run.Drain] need it.
	Spool string
	// SharedSpool is as in [Config].
	SharedSpool bool
	Transfer    Transfer
	Logger      *slog.Logger
	// OnProgress is told how many bytes of state a long call, such as a load or a copy,
	// has got through. One such call never calls it from two goroutines at once.
	OnProgress func(done, total int64)

	seams seams
}

// Run reads and administers the checkpoints in a store, beside a live job or
// without one. It is safe for concurrent use, and needs no closing.
type Run struct {
	*node
	opts RunOptions
}

// OpenRun checks that a store's catalog can be read, and disturbs no job. A
// store that has never been used is a run with no checkpoints.
func OpenRun(ctx context.Context, store tier.Store, opts RunOptions) (*Run, error) {
	r, err := newRun(ctx, store, opts)
	if err == nil {
		_, err = catalog.LoadSole(ctx, store)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func newRun(ctx context.Context, store tier.Store, opts RunOptions) (*Run, error) {
	opts.seams.fake = machine.Of(ctx, store)
	n, err := newNode(store, opts.Spool, opts.SharedSpool, opts.Transfer, opts.Logger, opts.seams)
	return &Run{node: n, opts: opts}, err
}

func (r *Run) checkWritable() error {
	if r.opts.ReadOnly {
		return fmt.Errorf("%w: the run was opened ReadOnly", tier.ErrDenied)
	}
	return nil
}

// loadForWrite reads the catalog for a call that adds or deletes objects. It refuses a
// catalog that is older than the saves beside it.
func (r *Run) loadForWrite(ctx context.Context) (*catalog.Catalog, error) {
	if err := r.checkWritable(); err != nil {
		return nil, err
	}
	return catalog.LoadForWrite(ctx, r.store)
}

// List returns the checkpoints, oldest first, in one request.
func (r *Run) List(ctx context.Context) ([]Checkpoint, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil {
		return nil, err
	}
	return describeAll(cat.Rows), nil
}

// Find returns one checkpoint, or [ErrNotFound].
func (r *Run) Find(ctx context.Context, which Selector) (Checkpoint, error) {
	_, row, err := r.find(ctx, which)
	if err != nil {
		return Checkpoint{}, err
	}
	return describe(row), nil
}

func (r *Run) find(ctx context.Context, which Selector) (*catalog.Catalog, *catalog.Row, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil {
		return nil, nil, err
	}
	row, err := which.find(cat, r.store)
	return cat, row, err
}

// Open opens a checkpoint for reading. From its first Load until it is closed, the snapshot
// holds a pin on the checkpoint, which expires if the process dies.
//
// A snapshot has no pin if the credentials do not allow one, or while eight other readers of
// the checkpoint have theirs. A prune may then remove the checkpoint, and Load gives [ErrGone].
//
// A damaged or rejected checkpoint can be opened by step, id or tag.
func (r *Run) Open(ctx context.Context, which Selector) (*Snapshot, error) {
	cat, row, err := r.find(ctx, which)
	if err != nil {
		return nil, err
	}
	return r.open(ctx, cat, row)
}

func (r *Run) open(ctx context.Context, cat *catalog.Catalog, row *catalog.Row) (*Snapshot, error) {
	cfg := r.fetchConfig(r.spool(cat.Run))
	cfg.Progress = r.opts.OnProgress
	s := &Snapshot{checkpoint: describe(row), reader: &reader{run: r, id: row.ID}}
	if err := s.open(ctx, cfg, cat.Run); err != nil {
		return nil, err
	}
	return s, nil
}
