package checkpoint

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/job/machine"
	"github.com/cairnckpt/cairn/internal/job/pace"
	"github.com/cairnckpt/cairn/internal/job/session"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Job is one rank's part in a training run. Every rank makes the same calls to
// Restore, Due, Save and Rollback, in the same order. Its methods are safe for
// concurrent use; Save, Restore, Rollback and Close take turns.
type Job struct {
	cfg  Config
	node *node
	// A session does the work of the generation that the job has joined. The Job keeps
	// what does not depend on a generation: its settings, buffers, signals and figures.
	sessions sessions
	buffers  *session.Buffers
	stops    <-chan pace.Request
	copied   *object.Meter // what it pulls from peers in the background
	stalls   stalls

	unaborted   context.Context // ends with Abort
	life        context.Context // ends then too, or once the session has closed
	abort, end  context.CancelCauseFunc
	background  sync.WaitGroup
	close       func() (struct{}, error)
	progressDue atomic.Bool // The last call to OnProgress is still to be made.
}

// Join makes this process a rank of the run in cfg.Store, and returns when every
// rank has done so. Call it from trainers only: anything else uses [OpenRun].
//
// Join takes over from any earlier job on that run. That job is fenced, which means
// that it can commit nothing more. Join then salvages: it uploads and commits the
// newest save that the earlier job left whole in the spools and the store. If
// something stops that, Join gives [ErrSalvage], and the save is kept. With
// [Config.FastResume], Join returns first, and the salvage goes on in the background.
//
// The context covers only joining. The job lives until [Job.Close].
func Join(ctx context.Context, cfg Config) (*Job, error) {
	j, err := newJob(ctx, cfg)
	if err == nil {
		err = j.join(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("join: %w", err)
	}
	return j, nil
}

func newJob(ctx context.Context, cfg Config) (*Job, error) {
	cfg.seams.fake = machine.Of(ctx, cfg.Store)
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
	j := &Job{cfg: cfg, node: n, copied: object.NewMeter(cfg.Peers.Bandwidth)}
	j.buffers = &session.Buffers{Blocks: pool.NewHuge(n.blockSize, n.spoolMemory())}
	j.unaborted, j.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	j.life, j.end = context.WithCancelCause(j.unaborted)
	return j, nil
}

// join has the ranks form the job's first generation.
func (j *Job) join(ctx context.Context) error {
	ctx, endJoining := context.WithCancelCause(ctx)
	var unlisten func()
	j.stops, unlisten = j.watchForStop(ctx, endJoining)
	j.background.Go(func() { j.node.keepHeedingStore(j.life) })
	err := j.startSession(ctx, nil, func(m *join.Member) (join.Joined, error) { return m.Join(ctx) })
	endJoining(nil)
	j.node.heedStore()
	if err != nil {
		j.halt()
		unlisten()
		return err
	}
	j.close = wait.Once(func() (struct{}, error) {
		defer unlisten()
		return struct{}{}, j.shutDown()
	})
	if j.cfg.OnProgress != nil {
		j.background.Go(j.reportProgress)
	}
	if fake := j.node.fake; fake != nil {
		fake.Joined(j.Abort)
	}
	return nil
}

// startSession takes this rank's seat in a generation, and starts its session there. Old is the
// session that a rollback has ended, or nil.
func (j *Job) startSession(ctx context.Context, old *session.Session, takeSeat func(*join.Member) (join.Joined, error)) error {
	cfg, log := j.sessionConfig(), j.node.log
	if err := j.listenForPeers(ctx, &cfg); err != nil {
		return err
	}
	joined, err := takeSeat(&cfg.Member)
	if err != nil {
		if cfg.Peers.Port != nil {
			cfg.Peers.Port.Close()
		}
		return err
	}
	log.Info("joined", "store", cfg.Store.String(), "generation", joined.Catalog.Generation, "world", cfg.World)
	for _, why := range joined.Salvage.Losses() {
		log.Warn("some of the last job's work could not be salvaged", "because", why)
	}
	if err := joined.Catalog.CheckPolicy(); err != nil {
		log.Warn("this job's first commit will replace the stored policy", "because", err)
	}
	next := session.Start(j.life, cfg, joined)
	if old != nil {
		next.Succeed(old)
	}
	j.sessions.current.Store(next)
	return nil
}

func (j *Job) sessionConfig() session.Config {
	cfg, n := &j.cfg, j.node
	host, _ := os.Hostname() // It is only for errors and `cairn status`.
	return session.Config{
		Member: join.Member{
			Store: cfg.Store, Rank: cfg.Rank, World: cfg.World, LaunchID: cfg.LaunchID, Host: host, Policy: cfg.Keep,
			Spool: n.spool, Uploader: n.uploader(cfg.Rank, cfg.World), Logger: n.log, Timeout: cfg.Timeout, DrainTimeout: cfg.DrainTimeout,
			Activity: &n.activity, FastResume: cfg.FastResume, Protection: j.protection, RunName: cfg.RunName, RefuseLive: cfg.RefuseLive,
		},
		Rules: cfg.rules(), Stops: j.stops, Fetch: n.fetchConfig(nil), Buffers: j.buffers, Warn: n.warn,
		Pack:       pack.Options{Rank: cfg.Rank, World: cfg.World, ChunkSize: n.chunkSize, CheckReplicas: cfg.CheckReplicas, Warn: n.warn},
		SpoolSaves: cfg.SpoolSaves, BlockWhenFull: cfg.BlockWhenFull, CommitTimeout: cfg.CommitTimeout,
		StrictRestore: cfg.StrictRestore, KeepUnloaded: cfg.KeepUnloaded, CheckBorrowed: cfg.CheckBorrowed,
	}
}

// session returns the current session, or nil while the job is joining.
func (j *Job) session() *session.Session { return j.sessions.current.Load() }

// Rank returns this process's rank, from 0.
func (j *Job) Rank() int { return j.cfg.Rank }

// World returns the number of ranks.
func (j *Job) World() int { return j.cfg.World }
