// Package checkpointtest runs a trainer's ranks in one test, on nodes and a store that are all in
// memory, so that the test can crash them and lose their disks.
//
// It opens no file or socket, and so works inside testing/synctest, where a job's timeouts and
// polls take no real time.
package checkpointtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"sync"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/machine"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memnet"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// NewStore returns an empty store in memory. It is safe for concurrent use.
func NewStore() tier.Store { return memstore.New() }

// ErrCrashed is what [Cluster.Run] returns for a launch that was killed.
var ErrCrashed = errors.New("the launch was crashed")

// Cluster is a store and any number of nodes, whose disks outlast the launches that run on them.
// The zero value is ready. Its methods may be called from any goroutine, a rank's included.
type Cluster struct {
	network memnet.Network
	changed wait.Signal // announces a change to held

	mu       sync.Mutex
	store    tier.Store
	disks    map[int]*memfs.FS // by node
	running  map[*launch]bool
	launches int
	held     bool
}

// Store returns the cluster's store, for [checkpoint.OpenRun].
func (c *Cluster) Store() tier.Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.store == nil {
		c.store = NewStore()
	}
	return c.store
}

// Run launches a job of world ranks, with rank i on node i, and returns once every call to train
// has. It joins their errors, or gives [ErrCrashed].
//
// Each rank is given a config with its Store, Spool, Rank and World. It may change the other
// fields, or build a config of its own. As long as it joins with that Store or with the context that
// it is given, its spool is on the node's disk, and its rank, signals and peers are the cluster's.
//
// A rank that returns has exited: a job that it has not closed is killed. As under a launcher,
// a rank that fails has the others' contexts cancelled.
func (c *Cluster) Run(ctx context.Context, world int, train func(ctx context.Context, cfg checkpoint.Config) error) error {
	if world < 1 || world > limit.Ranks {
		return fmt.Errorf("a job has 1 to %d ranks, not %d", limit.Ranks, world)
	}
	l := c.launch(ctx, world)
	defer c.forget(l)
	errs := make([]error, world)
	var ranks sync.WaitGroup
	for rank, p := range l.processes {
		ranks.Go(func() {
			err := errors.New("its goroutine was ended, as by t.Fatal")
			defer func() {
				p.disconnect()
				p.abortJobs()
				if err != nil {
					errs[rank] = fmt.Errorf("rank %d: %w", rank, err)
					l.cancel(fmt.Errorf("%w, since rank %d failed", context.Canceled, rank))
				}
			}()
			err = train(machine.With(l.ctx, &p.machine), checkpoint.Config{Store: p, Spool: "/spool", Rank: rank, World: world})
		})
	}
	ranks.Wait()
	if l.crashed.Load() {
		return ErrCrashed
	}
	return errors.Join(errs...)
}

// Crash kills every rank that is running, and leaves the disks as they are. A goroutine cannot be
// killed, so each rank's context is cancelled, and its job's calls fail. Nothing that it does from
// then on, such as a deferred Close, reaches the store or a disk.
func (c *Cluster) Crash() {
	for _, l := range c.runningNow() {
		l.crash()
	}
}

// LoseNode crashes the running job, and replaces a node with one whose disk is empty.
func (c *Cluster) LoseNode(node int) {
	c.Crash()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.disks, node)
}

// Signal sends a signal to one running rank. If its job's Schedule does not catch that signal,
// the launch crashes.
func (c *Cluster) Signal(rank int, sig os.Signal) {
	for _, l := range c.runningNow() {
		if rank < 0 || rank >= len(l.processes) {
			continue
		}
		caught := l.processes[rank].signal(sig)
		if !caught {
			l.crash()
		}
	}
}

// HoldUploads keeps shards from reaching the store until release is called, as a slow link would.
// Saves then stay on the nodes, and Close waits.
func (c *Cluster) HoldUploads() (release func()) {
	c.setHeld(true)
	return func() { c.setHeld(false) }
}

func (c *Cluster) setHeld(held bool) {
	defer c.changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = held
}

// admit returns once a request may go to the store.
func (c *Cluster) admit(ctx context.Context, op memstore.Op) error {
	_, isShard := format.ParseShardFile(path.Base(op.Name))
	for op.Kind == memstore.OpCreate && isShard {
		changed := c.changed.Next()
		c.mu.Lock()
		held := c.held
		c.mu.Unlock()
		if !held {
			break
		}
		if err := wait.For(ctx, changed, wait.Forever); err != nil {
			return err
		}
	}
	return nil
}
