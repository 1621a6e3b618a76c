package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/memstore"
	"github.com/cairnckpt/cairn/internal/vfs"
	"github.com/cairnckpt/cairn/internal/vfs/memfs"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

var errSimFault = errors.New("simulated fault")

const (
	simSpool = "/spool"
	simChunk = 128
	simBlock = 4096
)

// simClient is one process: a rank, or one command of an operator's.
type simClient struct {
	*sim
	name string
	salt uint64
	life context.Context // once it has ended, nothing new reaches a store or a disk
	kill context.CancelFunc

	flakiness, diskFlakiness float64       // the share of operations that fail
	doubt                    float64       // the share of its uploads that land, and seem to fail
	uploadTime               time.Duration // of a shard
	outageFrom, outageTo     time.Time
	crashAt                  int64 // the request at which crash is called
	crash                    func()
	requests                 atomic.Int64
	mustSucceed              bool

	// What the model lets it do to a catalog.
	launch    *simLaunch
	policy    retention.Policy
	removes   simID
	rollsBack simID
}

func (s *sim) newClient(rng *simRand, name string) *simClient {
	c := &simClient{sim: s, name: name, salt: rng.Uint64()}
	c.life, c.kill = context.WithCancel(context.Background())
	c.crash = c.kill
	return c
}

// dice returns chances that do not depend on the order in which goroutines run,
// nor on the UUIDs in a name.
func (c *simClient) dice(kind, name string) *simRand {
	base := filepath.Base(name)
	if len(base) >= 36 {
		base = ""
	}
	return newSimRand(c.salt+uint64(crc32.ChecksumIEEE([]byte(kind+base))), uint64(time.Since(c.began)))
}

// connect returns the client's view of a store, over its own unreliable link.
func (c *simClient) connect(store *simStore) tier.Store {
	return memstore.Intercept(store.objects, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		err := c.request(ctx, op, func() error { return store.apply(c, op, do) })
		if *simSeed != 0 {
			c.tracef("    %s: %s %s: %v", c.name, op.Kind, op.Name, err)
		}
		return err
	})
}

func (c *simClient) request(ctx context.Context, op memstore.Op, land func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.life.Err() != nil {
		return errSimFault
	}
	if c.requests.Add(1) == c.crashAt {
		c.crash()
	}
	dice := c.dice(op.Kind, op.Name)
	there, back := dice.between(1, c.latency), dice.between(1, c.latency)
	isUpload := op.Kind == memstore.OpCreate && strings.HasSuffix(op.Name, ".shard")
	if isUpload {
		there += c.uploadTime
	}
	// A write that its sender has given up on may land at any later time.
	giveUp := func() error {
		if op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap || op.Kind == memstore.OpRemove {
			if delay := dice.between(0, simPick(dice, c.latency, 2*time.Second)); dice.chance(0.5) {
				c.count("fault: late write")
				c.running.Go(func() {
					time.Sleep(delay)
					c.tracef("    %s: late %s %s: %v", c.name, op.Kind, op.Name, land())
				})
			}
		}
		return errors.Join(errSimFault, ctx.Err())
	}

	flakiness := c.flakiness
	if op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap {
		flakiness *= 4 // that is where a doubt matters
	}
	switch now := time.Now(); {
	case now.After(c.outageFrom) && now.Before(c.outageTo):
		c.count("fault: outage")
		simSleep(ctx, 10*back)
		return errors.Join(errSimFault, ctx.Err())
	case !simSleep(ctx, there) || c.life.Err() != nil:
		return giveUp()
	case dice.chance(flakiness / 2):
		c.count("fault: lost request")
		return giveUp()
	}
	err := land()
	if isUpload && dice.chance(c.doubt) {
		c.count("fault: lost reply")
		err = errSimFault
	} else if dice.chance(flakiness / 2) {
		c.count("fault: lost reply")
		if err = errSimFault; dice.chance(0.5) && op.Kind != memstore.OpRead {
			err = land() // the driver has sent it again
		}
	}
	if !simSleep(ctx, back) || c.life.Err() != nil {
		return errors.Join(errSimFault, ctx.Err())
	}
	return err
}

func (c *simClient) logger() *slog.Logger {
	if *simSeed == 0 {
		return nil
	}
	return slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("process", c.name)
}

// simNode is a machine.
type simNode struct {
	*sim
	mu        sync.Mutex
	disk      *memfs.FS
	processes []*simClient
	wipes     int
}

func (n *simNode) mount(disk *memfs.FS) {
	n.disk = disk
	n.sim.mu.Lock()
	defer n.sim.mu.Unlock()
	n.disks = append(n.disks, disk)
}

// attach starts a process on the node, and returns its view of the disk.
func (n *simNode) attach(c *simClient) (view vfs.FS, disk *memfs.FS, wipes int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.processes = append(n.processes, c)
	return memfs.Intercept(n.disk, c.useDisk), n.disk, n.wipes
}

// fail kills the node's processes. It comes back with a new disk, or with what
// a power cut has left of the old one.
func (n *simNode) fail(rng *simRand, wipe bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.processes {
		c.kill()
	}
	if wipe {
		n.count("fault: lost disk")
		n.wipes++
		n.mount(memfs.New())
	} else {
		n.count("fault: power cut")
		n.mount(n.disk.Crash(rng.Rand))
	}
}

func (c *simClient) useDisk(op memfs.Op) error {
	if c.life.Err() != nil {
		return errSimFault
	}
	// Writing takes time, so that a crash can come in the middle of it.
	if op.Kind == memfs.OpSync && !simSleep(c.life, c.dice(op.Kind, op.Path).between(1, c.latency)) {
		return errSimFault
	}
	if c.diskFlakiness > 0 && op.Kind != memfs.OpRemove && c.dice(op.Kind, op.Path).chance(c.diskFlakiness) {
		c.count("fault: disk error")
		return errSimFault
	}
	var id simID
	var rank int
	if op.Kind == memfs.OpRename || op.Kind == memfs.OpRemove {
		if _, err := fmt.Sscanf(filepath.Base(op.Path), "%d-%d.rank-%d.shard", &id.Generation, &id.Seq, &rank); err == nil {
			c.noteDropped(id, rank)
		}
	}
	return nil
}

// addFaults decides what goes wrong in a launch.
func (l *simLaunch) addFaults() {
	rng := l.rng
	flakiness, diskFlakiness := simPick(rng, 0, 0, 0.01, 0.04), simPick(rng, 0, 0, 0, 0.02)
	if l.world > 1 && rng.chance(0.15) {
		l.count("fault: twin rank")
		l.addRank(1 + rng.IntN(l.world-1))
	}
	from := time.Now().Add(rng.between(0, 3*time.Second))
	to := from.Add(rng.between(0, 3*time.Second))
	outage := simPick(rng, 0, 0, 0, 0, 0.4, 1)
	doubt := simPick(rng, 0, 0, 0.4)
	for _, r := range l.ranks {
		r.flakiness, r.diskFlakiness = flakiness, diskFlakiness
		if r.rank > 0 || l.world == 1 { // rank 0's doubts would settle most saves before the others' could matter
			r.doubt = doubt
		}
		r.uploadTime = rng.between(0, simPick(rng, l.latency, 10*l.latency))
		if rng.chance(outage) {
			r.outageFrom, r.outageTo = from, to
		}
	}
	if rng.chance(0.4) {
		return
	}
	victim, rng := simPick(rng, l.ranks...), rng.fork()
	victim.crashAt = 1 + rng.Int64N(simPick[int64](rng, 30, 80, 80))
	victim.crash = func() {
		l.tracef("%s: crashes", victim.name)
		victim.kill()
		if rng.chance(0.5) {
			l.count("fault: crash of one rank")
		} else {
			l.count("fault: crash of all ranks")
			for _, r := range l.ranks {
				r.kill()
			}
		}
		if rng.chance(0.5) {
			victim.node.fail(rng, rng.chance(0.4))
		}
	}
}
