package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/drain"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
	"github.com/cairnckpt/cairn/internal/join"
	"github.com/cairnckpt/cairn/internal/pace"
	"github.com/cairnckpt/cairn/internal/pool"
	"github.com/cairnckpt/cairn/internal/spool"
	"github.com/cairnckpt/cairn/internal/upkeep"
	"github.com/cairnckpt/cairn/internal/wait"
)

// Job is one rank's part in a training run. Every rank makes the same calls to
// Restore, Due and Save, in the same order. Its methods are safe for concurrent
// use; Save, Restore and Close take turns.
type Job struct {
	cfg     Config
	node    *node
	group   group.Group
	ledger  *drain.Ledger
	drainer *drain.Drainer
	pacer   *pace.Pacer
	janitor *upkeep.Janitor // on rank 0
	buffers *pool.Pool
	stalls  stalls

	life       context.Context // ends with Close
	end        context.CancelCauseFunc
	background sync.WaitGroup
	close      func() error

	mu      sync.Mutex
	maySave bool
	writing *write // the last save's

	restores atomic.Int64

	turn     chan struct{} // held by Save, Restore and Close; it guards the rest
	arena    []byte        // a snapshot's copy
	reported *write        // a save that was written, and yet returned an error
}

// Join makes this process a rank of the run in cfg.Store, and returns when every
// rank has done so. It takes over from any earlier job on that run, which is
// fenced, and first commits the newest save that the earlier job left whole in
// the spools and the store. Call it from trainers only: see [OpenRun].
//
// The context covers joining. The job lives until [Job.Close].
func Join(ctx context.Context, cfg Config) (*Job, error) {
	j, err := newJob(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("join: %w", err)
	}
	return j, nil
}

func newJob(ctx context.Context, cfg Config) (*Job, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	n, err := newNode(cfg.Store, cfg.Spool, cfg.SharedSpool, cfg.Transfer, cfg.Logger, cfg.seams)
	if err != nil {
		return nil, err
	}
	n.log = n.log.With("rank", cfg.Rank)
	if cfg.Spool != "" {
		if err := spool.Probe(n.fs, cfg.Spool); err != nil {
			return nil, err
		}
	}
	// A signal that comes while the ranks gather is held for the first Due.
	signals, unlisten := cfg.Schedule.listen()
	host, _ := os.Hostname() // it is only for `cairn status`
	member := join.Member{
		Store: cfg.Store, Rank: cfg.Rank, World: cfg.World, LaunchID: cfg.LaunchID, Host: host, Policy: cfg.Keep,
		Spool: n.spool, Uploader: n.uploader(cfg.Rank, cfg.World), Logger: n.log,
		Timeout: cfg.Timeout, SalvageTimeout: cfg.DrainTimeout,
	}
	cat, err := member.Join(ctx)
	if err != nil {
		unlisten()
		return nil, err
	}
	n.log.Info("joined", "store", cfg.Store.String(), "generation", cat.Generation, "world", cfg.World)

	j := &Job{
		cfg: cfg, node: n, maySave: len(cat.Rows) == 0, turn: make(chan struct{}, 1),
		group:   group.Group{Store: cfg.Store, Term: cat.Term(), Rank: cfg.Rank, World: cfg.World},
		ledger:  drain.NewLedger(cat, inheritedFiles(n.spool(cat.Run), cat, cfg.Rank), n.log),
		buffers: pool.NewHuge(n.blockSize, n.spoolMemory()),
	}
	j.drainer = &drain.Drainer{
		Ledger: j.ledger, Group: j.group, Spool: n.spool(cat.Run), Uploader: member.Uploader,
		Committer: &commit.Committer{Store: cfg.Store, Term: cat.Term(), Also: upkeep.Retain(cfg.Keep)},
	}
	j.pacer = pace.New(cfg.Schedule.rules(), j.drainer)
	j.life, j.end = context.WithCancelCause(context.WithoutCancel(ctx))
	j.close = sync.OnceValue(func() error {
		defer unlisten()
		return j.shutDown()
	})

	j.drainer.Start(j.life, &j.background)
	j.background.Go(func() { j.pacer.Run(j.life) })
	j.watchForStop(signals)
	if cfg.Rank == 0 {
		j.janitor = upkeep.NewJanitor(cfg.Store, j.ledger, n.log)
		j.background.Go(func() { j.janitor.Run(j.life) })
	}
	if cfg.OnProgress != nil {
		j.background.Go(j.reportProgress)
	}
	return j, nil
}

// inheritedFiles returns the spool file that an earlier job left, and that this
// rank counts against its budget: its shard of the latest checkpoint.
func inheritedFiles(s *spool.Spool, cat *catalog.Catalog, rank int) []format.ID {
	if row := cat.Latest(); s != nil && row != nil {
		if sh, err := s.OpenShard(row.ID, rank); err == nil {
			sh.Close()
			return []format.ID{row.ID}
		}
	}
	return nil
}

// Rank returns this process's rank, from 0.
func (j *Job) Rank() int { return j.cfg.Rank }

// World returns the number of ranks.
func (j *Job) World() int { return j.cfg.World }

// call returns a context for one call, which also ends when the job does.
func (j *Job) call(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(j.life, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// collective is call for one that waits on other ranks. Once the job is fenced
// they will not come, so that ends it too.
func (j *Job) collective(ctx context.Context) (context.Context, func()) {
	ctx, done := j.call(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { cancel(j.ledger.AwaitFence(ctx)) })
	return ctx, func() { done(); watcher.Wait() }
}

// takeTurn waits for Save, Restore or Close to end, and for a save that is being
// written in the background.
func (j *Job) takeTurn(ctx context.Context) (release func(), err error) {
	if j.life.Err() != nil {
		return nil, ErrClosed
	}
	select {
	case j.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	release = func() { <-j.turn }
	if err := j.lastWrite().wait(ctx); err != nil {
		release()
		return nil, err
	}
	if j.life.Err() != nil {
		release()
		return nil, ErrClosed
	}
	return release, nil
}

// Wait returns nil once a save has committed, and so would survive the loss of
// every node. It gives [ErrAbandoned] for one that was skipped, failed on some
// rank or is local-only, and [ErrStalled] after [Config.CommitTimeout]. It need
// not be called on every rank, or at all.
func (j *Job) Wait(ctx context.Context, id ID) error {
	ctx, done := j.call(ctx)
	defer done()
	return j.drainer.Wait(ctx, format.ID(id), j.cfg.CommitTimeout)
}

// Close waits for the last save that is not local-only, and returns nil only if
// it committed. Then it stops the background work. It takes no context, since a
// trainer's is often cancelled by now, and waits for [Config.DrainTimeout] at
// most. What has not committed stays in the spool for the next Join.
func (j *Job) Close() error { return j.close() }

func (j *Job) shutDown() error {
	ctx, cancel := wait.Limit(j.life, j.cfg.DrainTimeout)
	defer cancel()
	release, err := j.takeTurn(ctx)
	if err == nil {
		defer release()
		err = errors.Join(j.lastWrite().takeError(), j.drainer.Flush(ctx, -1))
		if err == nil && j.janitor != nil {
			err = j.signOff(ctx)
		}
	}
	if j.life.Err() == nil && !errors.Is(j.ledger.Err(), ErrFenced) {
		j.pacer.Leave(ctx)
	}
	j.end(ErrClosed)
	j.background.Wait()
	if release != nil {
		j.arena = nil
	}
	if j.drainer.Spool != nil {
		if _, err := j.drainer.Free(false); err != nil {
			j.node.log.Warn("failed to clean the spool", "error", err)
		}
	}
	if j.cfg.OnProgress != nil {
		j.cfg.OnProgress(j.Stats())
	}
	if err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return nil
}

// signOff is rank 0's last work. The saves are safe by now, so only a fence is
// an error.
func (j *Job) signOff(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var err error
	if j.ledger.Idle() {
		_, err = catalog.Update(ctx, j.cfg.Store, func(c *catalog.Catalog) error { return c.Close(j.group.Term) })
	} else {
		j.drainer.Refresh()(ctx)
		err = j.ledger.Err()
	}
	if errors.Is(err, ErrFenced) {
		return err
	}
	if err != nil {
		j.node.log.Warn("failed to mark the run as closed", "error", err)
	}
	j.janitor.Finish(ctx)
	return nil
}
