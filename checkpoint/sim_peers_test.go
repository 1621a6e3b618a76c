package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memnet"
)

// chooseRecovery turns each of FastResume and Peers on in about half of the launches.
func (l *simLaunch) chooseRecovery() {
	l.cfg.FastResume = l.rng.chance(0.5)
	if l.rng.chance(0.5) {
		l.cfg.Peers.Copies = simPick(l.rng, 1, 1, 2)
		l.cfg.SpoolSaves += 2
	}
}

// joinNetwork gives a rank its port, if its launch has peers.
func (r *simRank) joinNetwork(cfg *checkpoint.Config) {
	if cfg.Spool == "" || cfg.Peers.Copies == 0 {
		cfg.Peers = checkpoint.Peers{}
		return
	}
	cfg.Peers.Node = fmt.Sprint("node ", slices.Index(r.nodes, r.node))
	cfg.SetPort(r.net.Listen(r))
}

// addPeerFaults may cut a node off from the others, and make a rank lie.
func (l *simLaunch) addPeerFaults() {
	rng := l.rng
	if rng.chance(0.25) {
		from := time.Now().Add(rng.between(0, 60*l.latency))
		l.partition, l.cutOff = simSpell{from, from.Add(rng.between(0, simPick(rng, time.Second, time.Minute)))}, simPick(rng, l.nodes...)
	}
	if rng.chance(0.25) {
		simPick(rng, l.ranks...).lies = simPick(rng, 0.2, 1)
	}
}

// crashBeforeCommit makes a launch resume fast on every node, upload too slowly to commit much,
// and die after a few steps, often with one of its nodes.
func (l *simLaunch) crashBeforeCommit() {
	rng := l.rng
	l.cfg.Spool, l.cfg.FastResume, l.cfg.Schedule.LocalEverySteps = simSpool, true, rng.Int64N(2)
	if rng.chance(0.7) {
		l.cfg.Peers.Copies, l.cfg.SpoolSaves = simPick(rng, 1, 1, 2), 5
	}
	first := rng.IntN(len(l.nodes)) * rng.IntN(2)
	for i, r := range l.ranks {
		r.node, r.stopAt = l.nodes[(first+i)%len(l.nodes)], 0
		r.uploadTime = rng.between(20*l.latency, 90*l.latency)
	}
	l.dieAfter = 1 + rng.IntN(len(l.steps))
	if rng.chance(0.3) {
		l.addFaults()
	} else {
		l.addPeerFaults()
	}
}

// dieSoon kills the whole launch in a moment, and may take this rank's node with it.
func (r *simRank) dieSoon() {
	simSleep(r.life, r.rng.between(0, 4*r.latency))
	r.tracef("%s: takes its launch down", r.name)
	for _, other := range r.launch.ranks {
		other.kill()
	}
	if r.rng.chance(0.5) {
		r.node.fail(r.rng, r.rng.chance(0.8))
	}
}

// simCarry is the network between ranks.
func simCarry(ctx context.Context, t memnet.Traffic) error {
	caller, callee := t.Caller.(*simRank), t.Callee.(*simRank)
	l, dice := caller.launch, callee.dice("peer", t.Name)
	if t.Reply == nil && !simSleep(ctx, dice.between(1, l.latency/4)) {
		return ctx.Err()
	}
	switch {
	case caller.life.Err() != nil || callee.life.Err() != nil:
		return errSimFault
	case l.partition.isOn() && (caller.node == l.cutOff) != (callee.node == l.cutOff):
		l.count("fault: partition")
		simSleep(ctx, time.Until(l.partition.to))
		return errSimFault
	case t.Reply != nil && t.Name != "verdict" && dice.chance(callee.lies):
		l.count("fault: lying peer")
		t.Reply[dice.IntN(len(t.Reply))] ^= 1 << dice.IntN(8)
	}
	return nil
}

// waitProtected tells the model if a save is said to be protected.
func (r *simRank) waitProtected(call simCall) {
	start := time.Now()
	err := r.job.WaitProtected(r.life, checkpoint.ID(call.id))
	r.checkDeadline("WaitProtected", start, r.launch.cfg.CommitTimeout)
	if !r.outcome("protect", err) || r.life.Err() != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if call.err == nil && call.save.protected.IsZero() {
		call.save.protected = time.Now()
	}
}

// isProtectedFrom reports whether a later launch must find a save, or a newer one, by its copies:
// it was said to be protected, and no more of its nodes are missing than it has copies.
func (v *simSave) isProtectedFrom(l *simLaunch) bool {
	if l == nil || l == v.launch || v.protected.IsZero() || !v.protected.Before(l.began) {
		return false
	}
	missing := map[*simNode]bool{}
	for _, r := range v.holders[:v.world] {
		missing[r.node] = missing[r.node] || r.wipes != r.node.wipes.Load() || !l.isOn(r.node)
	}
	gone := 0
	for _, isMissing := range missing {
		if isMissing {
			gone++
		}
	}
	return gone <= min(v.launch.cfg.Peers.Copies, len(missing)-1)
}

// checkResume judges a swap in which a job has begun to run before its salvage. It may give up
// a whole save only for two newer ones.
func (m *simStore) checkResume(c *simClient, before *catalog.Catalog) {
	m.count("resume")
	kept := m.cat.Skip.Spared
	if before.Skip.Through.Generation > before.Floor.Generation {
		m.count("resume: again before the commit")
	}
	for _, save := range m.savesWhere(func(v *simSave) bool {
		id, ok := v.commonID()
		return ok && v.launch.store == m && !v.whole.IsZero() && id.After(before.Floor) && id.Generation < m.cat.Generation &&
			!slices.Contains(kept, id) && !m.wasGivenUp(id)
	}) {
		id := save.ids[0]
		newer := len(slices.DeleteFunc(slices.Clone(kept), func(k simID) bool { return !k.After(id) }))
		spare := !save.mustBeKept() && (newer >= 2 || save.skipped)
		if m.isWithinReach(c, &save) && !spare || save.isProtectedFrom(c.launch) && newer == 0 {
			m.suspectLoss(c, before, &save, false)
		}
	}
	m.resumes = append(m.resumes, m.cat.Skip)
}

// wasGivenUp reports whether a launch has resumed without keeping a save. It was judged then.
func (m *simStore) wasGivenUp(id simID) bool {
	return slices.ContainsFunc(m.resumes, func(r catalog.Skip) bool { return !id.After(r.Through) && !slices.Contains(r.Spared, id) })
}

// hasLostDraft reports whether the launch that made the save from which l resumed has since
// deleted a file of it. That launch has been replaced and does not know it, or is of another fork.
func (l *simLaunch) hasLostDraft() bool {
	l.store.mu.Lock()
	draft := l.store.drafts[l]
	l.store.mu.Unlock()
	l.sim.mu.Lock()
	defer l.sim.mu.Unlock()
	return l.released[draft].After(l.began)
}

// checkPending judges a restore of a save that had not committed.
func (r *simRank) checkPending(from checkpoint.Restored) {
	r.count("restore: before the commit")
	m, id, save := r.store, simID(from.ID), r.save(simVersion(from.Checkpoint))
	m.mu.Lock()
	defer m.mu.Unlock()
	_, inLine := m.line[save.launch]
	if !r.launch.cfg.FastResume || !inLine || save.launch.generation.Load() != id.Generation || id != m.drafts[r.launch] {
		r.failf("%s restored %s (version %d), which is not the newest save that its store had pending", r.name, id, save.version)
	}
	r.checkLater(func() {
		if version, committed := m.versions[id]; committed && !save.launch.repeated[save.step] && version != save.version {
			r.failf("%s restored %s as version %d, and it committed as version %d", r.name, id, save.version, version)
		}
	})
}

// countSources counts where a restore's bytes came from.
func (r *simRank) countSources(from checkpoint.Restored) {
	switch {
	case from.PeerBytes > 0 && from.Pending:
		r.count("restore: from peers before the commit")
	case from.PeerBytes > 0:
		r.count("restore: from peers")
	}
	if from.Pending && from.StoreBytes > 0 {
		r.count("restore: from the store before the commit")
	}
}
