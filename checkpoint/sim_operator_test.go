package checkpoint_test

import (
	"context"
	"errors"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
)

// simOperator runs commands beside the jobs, each in a process of its own.
type simOperator struct {
	*sim
	rng     *simRand
	number  int
	store   *simStore
	imports int
}

func (o *simOperator) work(ctx context.Context) {
	for range 8 {
		if !simSleep(ctx, o.rng.between(0, 40*o.latency)) {
			return
		}
		name := simPick(o.rng, "prune", "prune", "pin", "unpin", "remove", "rollback", "verify", "drain", "drain", "drain", "read", "copy",
			"import", "repair", "move", "move", "rehydrate")
		if o.mayRot && o.rng.chance(0.4) {
			name = "rot"
		}
		if cat, _ := o.store.now(); cat.Newest(simOffline) != nil && o.rng.chance(0.5) {
			name = "rehydrate"
		}
		c := o.newClient(o.rng, "operator of the "+o.store.location, o.store)
		c.flakiness, c.flips = simPick(o.rng, 0, 0, 0.04), simPick(o.rng, 0, 0, 0, 0, 0, 0, 0, 0.1)
		if o.rng.chance(0.15) {
			c.crashAt = 1 + o.rng.Int64N(15)
		}
		o.command(c, name)
		c.kill()
	}
}

// archiveAndRehydrate runs the commands that take a checkpoint to the archive and
// back, in the order that chance would seldom give.
func (o *simOperator) archiveAndRehydrate() {
	for _, name := range []string{"move", "rehydrate", "rehydrate", "rehydrate"} {
		time.Sleep(12 * o.latency)
		c := o.newClient(o.rng, "archivist", o.store)
		o.command(c, name)
		c.kill()
	}
}

func (c *simClient) runOptions() checkpoint.RunOptions {
	opts := checkpoint.RunOptions{Logger: c.logger(), Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOff, CPUs: 1}}
	opts.SetSeams(nil, simChunk, simBlock)
	return opts
}

// open opens a store's run, with a node's spool unless that is nil.
func (c *simClient) open(store *simStore, node *simNode, readOnly bool) *checkpoint.Run {
	opts := c.runOptions()
	opts.ReadOnly = readOnly
	if node != nil {
		view, disk, _ := node.attach(c, nil)
		c.drains, opts.Spool = node, simSpool
		if _, err := view.ReadDir(simSpool); err != nil { // An empty directory still lets a drain commit what the store has.
			opts.Spool = "/empty"
			_ = disk.Mkdir(opts.Spool) // An earlier command may have made it.
		}
		opts.SetSeams(view, simChunk, simBlock)
	}
	run, err := checkpoint.OpenRun(c.life, c.connect(store), opts)
	c.outcome("open", err)
	return run
}

func (o *simOperator) command(c *simClient, name string) {
	ctx, rng := c.life, o.rng
	cat, _ := o.store.now()
	var id simID
	if len(cat.Rows) > 0 {
		id = simPick(rng, cat.Rows...).ID
	} else if name != "drain" && name != "import" {
		return
	}
	if row := cat.Newest(simOffline); row != nil && name == "rehydrate" {
		id = row.ID
	}
	which := checkpoint.WithID(checkpoint.ID(id))
	run := c.open(o.store, simPick(rng, o.nodes...), rng.chance(0.3) && (name == "read" || name == "verify" || name == "copy"))
	if run == nil {
		return
	}
	var err error
	switch name {
	case "prune":
		var opts checkpoint.PruneOptions
		c.policy = o.keep
		if rng.chance(0.7) {
			c.policy = retention.Policy{Last: 1 + rng.IntN(2)}
			opts.Policy = new(c.policy)
		}
		_, err = run.Prune(ctx, opts)
	case "move":
		to := simPick(rng, retention.Cool, retention.Archive, retention.Archive)
		_, err = run.Prune(ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Moves: []retention.Move{{To: to, After: o.latency}}}})
	case "rehydrate":
		_, err = run.Rehydrate(ctx, which)
	case "import":
		err = o.importState(c, run)
	case "repair":
		var repaired bool
		_, repaired, err = checkpoint.Repair(ctx, c.connect(o.store), c.runOptions())
		if repaired {
			o.failf("%s called a sound catalog lost, and repaired it", c.name)
		}
	case "pin":
		pin := checkpoint.Mark{Name: "operator", Expires: simPick(rng, time.Time{}, time.Now().Add(time.Second))}
		_, err = run.Pin(ctx, which, pin)
	case "unpin":
		_, err = run.Unpin(ctx, which, simPick(rng, "operator", "saved"))
	case "remove":
		c.removes = id
		_, err = run.Remove(ctx, which)
	case "rollback":
		c.rollsBack = id
		_, err = run.Rollback(ctx, which)
	case "rot":
		o.store.rot(rng)
		if rng.chance(0.5) {
			return
		}
		name = "verify"
		_, err = run.Verify(ctx, checkpoint.Latest())
	case "verify":
		_, err = run.Verify(ctx)
	case "drain":
		_, err = run.Drain(ctx)
	case "read":
		var snapshot *checkpoint.Snapshot
		if snapshot, err = run.Open(ctx, which); err == nil {
			err = errors.Join(o.load(ctx, snapshot, 0, 1), snapshot.Close())
		}
	case "copy":
		mirror := c.open(o.mirror, nil, false)
		if mirror == nil {
			return
		}
		_, err = mirror.CopyFrom(ctx, run, checkpoint.CopyOptions{Checkpoint: which, All: rng.chance(0.3)})
	}
	c.outcome(name, err)
}

func (o *simOperator) importState(c *simClient, run *checkpoint.Run) error {
	const afterLaunches = 100 // so that no launch has the same versions
	o.imports++
	save := o.noteBegun(&simSave{
		version: simVersionOf(afterLaunches+o.number, o.imports), step: o.rng.Int64N(8), world: 1,
		values: simValues{binary: o.rng.chance(0.3), stream: o.rng.chance(0.3)},
	})
	c.forces = o.rng.chance(0.3)
	_, err := run.Import(c.life, newSimState(save.values, 0, 1).set(save.version).all(), checkpoint.ImportOptions{
		Step: save.step, Metrics: map[string]float64{"version": float64(save.version)}, Force: c.forces,
	})
	return err
}

// audit prunes a store in which nothing is going on. Then only what the listed
// checkpoints need may be left, and they must all restore.
func (s *sim) audit() {
	for _, store := range append([]*simStore{s.mirror}, s.stores...) {
		if len(store.objects.Names()) == 0 {
			continue
		}
		c := s.newClient(s.rng, "auditor", store)
		c.mustSucceed, c.policy = true, retention.Policy{Last: 2}
		if store == s.mirror {
			c.policy = retention.Policy{}
		}
		if run := c.open(store, nil, false); run != nil {
			_, err := run.Prune(c.life, checkpoint.PruneOptions{Policy: new(c.policy)})
			c.outcome("prune", err)
		}
		c.kill()
		s.running.Wait()
		store.audit()
	}
}

func (m *simStore) audit() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range m.objects.Names() {
		if m.isGarbage(name) {
			m.failf("a prune left the garbage %s", name)
		}
	}
	for i := range m.cat.Rows {
		if _, err := m.restore(&m.cat.Rows[i]); err != nil {
			m.failf("%s no longer restores: %v", m.cat.Rows[i].ID, err)
		}
	}
}
