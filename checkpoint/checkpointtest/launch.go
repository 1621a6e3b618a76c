package checkpointtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/job/machine"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// launch is one call to Run.
type launch struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	processes []*process // by rank
	crashed   atomic.Bool
}

func (c *Cluster) launch(ctx context.Context, world int) *launch {
	store := c.Store()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		c.running, c.disks = map[*launch]bool{}, map[int]*memfs.FS{}
	}
	l := &launch{}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	c.launches++
	c.running[l] = true
	for rank := range world {
		if c.disks[rank] == nil {
			c.disks[rank] = memfs.New()
		}
		l.processes = append(l.processes, c.newProcess(store, c.disks[rank], map[string]string{
			"CAIRN_RANK": strconv.Itoa(rank), "CAIRN_WORLD_SIZE": strconv.Itoa(world),
			"CAIRN_LAUNCH_ID": strconv.Itoa(c.launches), "CAIRN_NODE": "node " + strconv.Itoa(rank),
		}))
	}
	return l
}

func (c *Cluster) forget(l *launch) {
	l.cancel(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, l)
}

func (c *Cluster) runningNow() []*launch {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.running))
}

// crash disconnects every rank before any can notice, so none does what a killed process could not.
func (l *launch) crash() {
	l.crashed.Store(true)
	for _, p := range l.processes {
		p.disconnect()
	}
	l.cancel(ErrCrashed)
	for _, p := range l.processes {
		p.abortJobs()
	}
}

// clockedStore is what a rank sees of the cluster's store.
type clockedStore interface {
	tier.Store
	tier.Clock
	tier.Classer
}

// process is one rank of a launch. It is a [machine.Store].
type process struct {
	clockedStore
	machine machine.Fake
	dead    atomic.Bool

	mu       sync.Mutex
	aborts   []func() // of the jobs that it has joined
	catchers map[os.Signal]chan<- os.Signal
}

// errDead is of a kind that no job retries.
var errDead = fmt.Errorf("%w: %w", ErrCrashed, checkpoint.ErrClosed)

func (c *Cluster) newProcess(store tier.Store, disk *memfs.FS, env map[string]string) *process {
	p := &process{catchers: map[os.Signal]chan<- os.Signal{}}
	p.clockedStore = memstore.Intercept(store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		if err := cmp.Or(c.admit(ctx, op), p.checkAlive()); err != nil {
			return err
		}
		return do(ctx)
	}).(clockedStore)
	p.machine = machine.Fake{
		Disk:   memfs.Intercept(disk, func(memfs.Op) error { return p.checkAlive() }),
		Listen: func() peer.Port { return c.network.Listen(p) },
		Getenv: func(name string) string { return env[name] },
		Notify: p.notify,
		Joined: p.joined,
	}
	return p
}

func (p *process) Machine() *machine.Fake { return &p.machine }

func (p *process) checkAlive() error {
	if p.dead.Load() {
		return errDead
	}
	return nil
}

// disconnect takes the store and the disk away.
func (p *process) disconnect() { p.dead.Store(true) }

func (p *process) joined(abort func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.aborts = append(p.aborts, abort)
}

// abortJobs ends the goroutines of the process's jobs.
func (p *process) abortJobs() {
	p.mu.Lock()
	aborts := p.aborts
	p.aborts = nil
	p.mu.Unlock()
	for _, abort := range aborts {
		abort()
	}
}

func (p *process) notify(to chan<- os.Signal, signals ...os.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sig := range signals {
		p.catchers[sig] = to
	}
}

// signal reports whether the process catches the signal.
func (p *process) signal(sig os.Signal) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	to, caught := p.catchers[sig]
	select {
	case to <- sig:
	default: // It has one waiting already, or does not catch this one.
	}
	return caught
}
