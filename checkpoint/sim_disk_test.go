package checkpoint_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

// simNode is a machine.
type simNode struct {
	*sim
	mu        sync.Mutex
	disk      *memfs.FS
	processes []*simClient
	wipes     atomic.Int64
}

func (n *simNode) mount(disk *memfs.FS) {
	n.disk = disk
	n.sim.mu.Lock()
	defer n.sim.mu.Unlock()
	n.disks = append(n.disks, disk)
}

// attach starts a process on the node, and returns its view of the disk.
// Unless watch is nil, it sees each operation before any fault does.
func (n *simNode) attach(c *simClient, watch func(memfs.Op)) (view vfs.FS, disk *memfs.FS, wipes int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.processes = append(n.processes, c)
	wipes = n.wipes.Load()
	return memfs.Intercept(n.disk, func(op memfs.Op) error {
		if watch != nil {
			watch(op)
		}
		if err := c.useDisk(op); err != nil {
			return err
		}
		c.trackFiles(n, wipes, op)
		return nil
	}), n.disk, wipes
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
		n.wipes.Add(1)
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
	if c.noDescriptors.isOn() && (op.Kind == memfs.OpOpen || op.Kind == memfs.OpReadDir || op.Kind == memfs.OpSyncDir) {
		c.count("fault: out of descriptors")
		c.tracef("    %s: %s %s: out of descriptors", c.name, op.Kind, op.Path)
		return fmt.Errorf("%w: %w", errSimFault, &fs.PathError{Op: op.Kind, Path: op.Path, Err: syscall.EMFILE})
	}
	if c.diskFlakiness > 0 && op.Kind != memfs.OpRemove && c.dice(op.Kind, op.Path).chance(c.diskFlakiness) {
		c.count("fault: disk error")
		c.tracef("    %s: %s %s: disk error", c.name, op.Kind, op.Path)
		return errSimFault
	}
	return nil
}

// simPath is a place on one of the disks that a node has had.
type simPath struct {
	node  *simNode
	wipes int64
	path  string
}

// simFile is a whole shard in a spool.
type simFile struct {
	id     simID
	writer *simClient
}

// simShardID returns the save of which a path in a spool is a whole shard.
func simShardID(path string) (simID, bool) {
	id, _, _ := strings.Cut(filepath.Base(path), ".")
	parsed, ok := format.ParseID(id)
	return parsed, ok && strings.HasSuffix(path, ".shard")
}

// trackFiles follows the whole shards on a disk through an operation.
func (c *simClient) trackFiles(n *simNode, wipes int64, op memfs.Op) {
	if op.Kind == memfs.OpRemove || op.Kind == memfs.OpRename {
		c.noteDeleted(simPath{n, wipes, op.Path})
	}
	if id, ok := simShardID(op.NewPath); ok {
		at := simPath{n, wipes, op.NewPath}
		c.noteDeleted(at)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.files[at] = simFile{id, c}
	}
}

func (c *simClient) noteDeleted(at simPath) {
	c.mu.Lock()
	file, ok := c.files[at]
	delete(c.files, at)
	if ok && c.launch != nil && c.launch == file.writer.launch {
		c.released[file.id] = time.Now()
	}
	c.mu.Unlock()
	if !ok {
		return
	}
	c.tracef("    %s: deletes %s", c.name, at.path)
	owner := file.writer.store
	if cat, _ := owner.now(); owner.location != c.store.location && !owner.replaced.Load() && file.id.After(cat.Floor) {
		c.failf("%s deleted the waiting file %s, which %s wrote for another fork", c.name, filepath.Base(at.path), file.writer.name)
	}
}

// filesOf counts the whole shards that a process wrote, and that are still there.
func (s *sim) filesOf(c *simClient) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.files {
		if file.writer == c {
			n++
		}
	}
	return n
}
