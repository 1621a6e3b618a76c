package checkpoint

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/job/pace"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/run/salvage"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/group"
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

	salvaged salvage.Report

	unaborted   context.Context // ends with Abort
	life        context.Context // ends with that, or with Close
	abort, end  context.CancelCauseFunc
	background  sync.WaitGroup
	close       func() error
	progressDue atomic.Bool // the last call to OnProgress

	mu       sync.Mutex
	maySave  bool
	writing  *write // the last that had the turn
	lastCall *write // which is another if it gave up waiting for its turn

	restores atomic.Int64

	turn  chan struct{} // held by Save, Restore and Close; it guards the rest
	arena []byte        // a snapshot's copy
}

// Join makes this process a rank of the run in cfg.Store, and returns when every
// rank has done so. It takes over from any earlier job on that run, which is
// fenced, and first commits the newest save that the earlier job left whole in
// the spools and the store. If something stops that, it gives [ErrSalvage], and
// the save is kept. Call it from trainers only: see [OpenRun].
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
	j := &Job{cfg: cfg, node: n, turn: make(chan struct{}, 1), buffers: pool.NewHuge(n.blockSize, n.spoolMemory())}
	j.unaborted, j.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	j.life, j.end = context.WithCancelCause(j.unaborted)
	ctx, endJoining := context.WithCancelCause(ctx)
	stops, unlisten := j.watchForStop(ctx, endJoining)
	host, _ := os.Hostname() // it is only for `cairn status`
	member := join.Member{
		Store: cfg.Store, Rank: cfg.Rank, World: cfg.World, LaunchID: cfg.LaunchID, Host: host, Policy: cfg.Keep,
		Spool: n.spool, Uploader: n.uploader(cfg.Rank, cfg.World), Logger: n.log,
		Timeout: cfg.Timeout, SalvageTimeout: cfg.DrainTimeout,
	}
	joined, err := member.Join(ctx)
	endJoining(nil)
	if err != nil {
		j.abort(ErrClosed)
		j.background.Wait()
		unlisten()
		return nil, err
	}
	n.log.Info("joined", "store", cfg.Store.String(), "generation", joined.Catalog.Generation, "world", cfg.World)
	for _, why := range joined.Salvage.Losses() {
		n.log.Warn("some of the last job's work could not be salvaged", "because", why)
	}
	if err := joined.Catalog.CheckPolicy(); err != nil {
		n.log.Warn("this job's first commit will replace the stored policy", "because", err)
	}
	j.close = sync.OnceValue(func() error {
		defer unlisten()
		return j.shutDown()
	})
	j.start(joined, member.Uploader)
	j.background.Go(func() { j.relayStops(stops) })
	return j, nil
}

// start sets the background work of a running generation going.
func (j *Job) start(joined join.Joined, uploader *upload.Uploader) {
	cfg, n, cat := &j.cfg, j.node, joined.Catalog
	j.maySave, j.salvaged = len(cat.Rows) == 0, joined.Salvage
	j.group = group.Group{Store: cfg.Store, Term: cat.Term(), Rank: cfg.Rank, World: cfg.World}
	j.ledger = drain.NewLedger(cat, cfg.Spool != "", n.log)
	j.drainer = &drain.Drainer{
		Ledger: j.ledger, Group: j.group, Uploader: uploader,
		Committer: &commit.Committer{Store: cfg.Store, Term: cat.Term(), SavedIn: cat.Term()}, Retain: upkeep.Retain(cfg.Keep),
	}
	if s := n.spool(cat.Run); s != nil {
		j.drainer.Spool = s.Own(cat, cfg.Rank)
	}
	j.pacer = pace.New(cfg.Schedule.rules(), j.drainer)

	j.drainer.Start(j.life, &j.background)
	j.background.Go(func() { j.pacer.Run(j.life) })
	if cfg.Rank == 0 {
		j.janitor = upkeep.NewJanitor(cfg.Store, j.ledger, n.log)
		j.background.Go(func() { j.janitor.Run(j.life) })
	}
	if cfg.OnProgress != nil {
		j.background.Go(j.reportProgress)
	}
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

// collective is call for one that waits on other ranks. Once the job is fenced,
// or a stop is overdue, they will not come, so that ends it too.
func (j *Job) collective(ctx context.Context) (context.Context, func()) {
	ctx, done := j.call(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { cancel(j.ledger.AwaitEnd(ctx)) })
	return ctx, func() { done(); watcher.Wait() }
}

// takeTurn waits for Save, Restore or Close to end, and for a save that is being
// written in the background. If there is nothing to wait for, ctx has no say.
func (j *Job) takeTurn(ctx context.Context) (release func(), err error) {
	if j.life.Err() != nil {
		return nil, ErrClosed
	}
	select {
	case j.turn <- struct{}{}:
	default:
		select {
		case j.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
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
// rank or is local-only, [ErrPeer] if another rank has closed before it could
// commit, and [ErrStalled] after [Config.CommitTimeout]. It need not be called on
// every rank, or at all.
//
// Waiting for a save that has failed gives it up: at once if it failed on this
// rank, and otherwise unless that rank repeats it within a few seconds.
func (j *Job) Wait(ctx context.Context, id ID) error {
	ctx, done := j.call(ctx)
	defer done()
	return j.drainer.Wait(ctx, format.ID(id), j.cfg.CommitTimeout)
}
