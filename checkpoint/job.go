package checkpoint

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/job/session"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Job is one rank's part in a training run. Every rank makes the same calls to
// Restore, Due and Save, in the same order. Its methods are safe for concurrent
// use; Save, Restore and Close take turns.
type Job struct {
	cfg  Config
	node *node
	// session does the work of the generation that the job has joined. The Job keeps
	// what does not depend on a generation: its settings, buffers, signals and figures.
	session *session.Session
	copied  *object.Meter // what it pulls from peers in the background
	stalls  stalls

	unaborted   context.Context // ends with Abort
	life        context.Context // ends then too, or once the session has closed
	abort, end  context.CancelCauseFunc
	background  sync.WaitGroup
	close       func() error
	joined      atomic.Bool // The session may be used from the background.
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
	j.unaborted, j.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	j.life, j.end = context.WithCancelCause(j.unaborted)
	return j, nil
}

// join has the ranks form a generation, and starts this rank's session in it.
func (j *Job) join(ctx context.Context) error {
	ctx, endJoining := context.WithCancelCause(ctx)
	stops, unlisten := j.watchForStop(ctx, endJoining)
	cfg, log := j.sessionConfig(stops), j.node.log
	var joined join.Joined
	err := j.listenForPeers(ctx, &cfg)
	if err == nil {
		joined, err = cfg.Join(ctx)
	}
	endJoining(nil)
	if err != nil {
		if cfg.Peers.Port != nil {
			cfg.Peers.Port.Close()
		}
		j.halt()
		unlisten()
		return err
	}
	log.Info("joined", "store", cfg.Store.String(), "generation", joined.Catalog.Generation, "world", cfg.World)
	for _, why := range joined.Salvage.Losses() {
		log.Warn("some of the last job's work could not be salvaged", "because", why)
	}
	if err := joined.Catalog.CheckPolicy(); err != nil {
		log.Warn("this job's first commit will replace the stored policy", "because", err)
	}

	j.session = session.Start(j.life, cfg, joined)
	j.joined.Store(true)
	j.close = sync.OnceValue(func() error {
		defer unlisten()
		return j.shutDown()
	})
	if j.cfg.OnProgress != nil {
		j.background.Go(j.reportProgress)
	}
	return nil
}

func (j *Job) sessionConfig(stops <-chan time.Time) session.Config {
	cfg, n := &j.cfg, j.node
	host, _ := os.Hostname() // It is only for errors and `cairn status`.
	return session.Config{
		Member: join.Member{
			Store: cfg.Store, Rank: cfg.Rank, World: cfg.World, LaunchID: cfg.LaunchID, Host: host, Policy: cfg.Keep,
			Spool: n.spool, Uploader: n.uploader(cfg.Rank, cfg.World), Logger: n.log, Timeout: cfg.Timeout, DrainTimeout: cfg.DrainTimeout,
			Activity: &n.activity, FastResume: cfg.FastResume, Protection: j.protection,
		},
		Rules: cfg.Schedule.rules(), Stops: stops, Fetch: n.fetchConfig(nil),
		Pack:       pack.Options{Rank: cfg.Rank, World: cfg.World, ChunkSize: n.chunkSize, CheckReplicas: cfg.CheckReplicas},
		Buffers:    &session.Buffers{Blocks: pool.NewHuge(n.blockSize, n.spoolMemory())},
		SpoolSaves: cfg.SpoolSaves, BlockWhenFull: cfg.BlockWhenFull, CommitTimeout: cfg.CommitTimeout,
	}
}

// Rank returns this process's rank, from 0.
func (j *Job) Rank() int { return j.cfg.Rank }

// World returns the number of ranks.
func (j *Job) World() int { return j.cfg.World }
