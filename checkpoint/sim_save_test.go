package checkpoint_test

import (
	"context"
	"errors"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
)

// simCall is one rank's call to Save.
type simCall struct {
	save   *simSave
	id     simID
	err    error
	synced bool // the rank was told so
}

// saveStep makes the saves of the launch's ith step, and reports whether the
// job can go on.
func (r *simRank) saveStep(i int, step int64, localOnly bool) bool {
	l, plan := r.launch, r.launch.steps[i-1]
	saveOf := func(variant simVariant) *simSave {
		version, opts := simVersionOf(l.number, i), plan.opts
		if variant != simSameState {
			version += int(variant)
		}
		opts.LocalOnly, opts.Metrics = localOnly, map[string]float64{"version": float64(version)}
		if variant == simWithPin {
			opts.LocalOnly, opts.Pin = false, "final"
		} else if localOnly {
			opts.Pin = ""
		}
		return r.noteBegun(&simSave{version: version, launch: l, step: step, world: l.world, values: l.values, opts: opts})
	}

	var mishap simMishap
	if plan.victim == r.rank {
		mishap = plan.mishap
	}
	call := r.callSave(saveOf(simNoSecond), mishap)
	second, event := plan.twice, "save: twice with "
	if plan.retry == simNoSecond {
		call = r.repeatAlone(call)
	} else if r.canGoOn(call) {
		anyFailed, ok := l.vote("retry", i, call.err != nil)
		if !ok {
			return false
		}
		if anyFailed {
			l.noteRepeated(step) // even if the rank that failed dies before it calls again
			second, event = plan.retry, "save: retried by all with "
		}
	}
	if second != simNoSecond && r.canGoOn(call) {
		r.count(event + second.String())
		call = r.repeatAlone(r.callSave(saveOf(second), 0))
	}
	if !r.canGoOn(call) {
		return false
	}
	r.checkBudget()
	if !r.mustSucceed && call.id != (simID{}) && r.rng.chance(0.1) {
		r.wait(call)
	} else if !r.mustSucceed && call.id != (simID{}) && r.launch.cfg.Peers.Copies > 0 && r.rng.chance(0.3) {
		r.waitProtected(call)
	}
	return true
}

func (r *simRank) canGoOn(last simCall) bool {
	return r.life.Err() == nil && !errors.Is(last.err, checkpoint.ErrFenced)
}

// repeatAlone may repeat a call that failed, and returns the last try.
func (r *simRank) repeatAlone(call simCall) simCall {
	for try := 0; try < 2 && call.err != nil && r.canGoOn(call) && r.rng.chance(0.5); try++ {
		r.count("save: retried alone")
		call = r.callSave(call.save, 0)
	}
	return call
}

func (r *simRank) callSave(save *simSave, mishap simMishap) simCall {
	ctx, cancel := context.WithCancel(r.life)
	defer cancel()
	switch mishap {
	case simCancelled:
		r.count("fault: cancelled save")
		if r.rng.chance(0.7) {
			cancel()
		} else {
			defer time.AfterFunc(r.rng.between(0, r.latency), cancel).Stop()
		}
	case simDeviceFails:
		r.count("fault: device")
		r.state.weights.failNext.Store(true)
	}

	start, commits, mode := time.Now(), r.job.Stats().Commits, save.opts.Mode
	r.writing.Store(true)
	id, err := r.job.SaveWith(ctx, save.step, r.state.set(save.version).all(), save.opts)
	written := mode == checkpoint.ModeSync
	if mode == checkpoint.ModeBorrow || mode == checkpoint.ModeCopy && r.rng.chance(0.3) {
		err, written = errors.Join(err, r.job.WaitLocal(r.life)), true
	}
	r.writing.Store(!written)
	// This write and the one before it may each wait for room, and retry a disk.
	const diskRetries = 3 * time.Second
	r.checkDeadline("Save", start, 2*(r.launch.cfg.DrainTimeout+diskRetries))
	r.tracef("%s: version %d, of step %d, has the id %s", r.name, save.version, save.step, id)
	r.outcome("save", err)

	call := simCall{save: save, id: simID(id), err: err, synced: written && err == nil && r.life.Err() == nil}
	r.noteReturned(call)
	if call.synced {
		r.noteSeen(commits)
	}
	if call.id != (simID{}) && !save.opts.LocalOnly {
		r.bound = append(r.bound, call)
	}
	if r.canGoOn(call) {
		r.state.set(0) // the buffers are the trainer's again
	}
	return call
}

func (r *simRank) wait(call simCall) {
	ctx, start, limit := r.life, time.Now(), r.launch.cfg.CommitTimeout
	impatient := r.rng.chance(0.2)
	if impatient {
		r.count("fault: cancelled wait")
		limit = r.rng.between(0, 10*r.latency)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	err := r.job.Wait(ctx, checkpoint.ID(call.id))
	if last := r.store.lastCommit(); !impatient && last.After(start) {
		start = last // CommitTimeout is for a time without any commit
	}
	r.checkDeadline("Wait", start, limit)
	if r.outcome("wait", err) {
		r.checkCommitted("Wait", call)
		return
	}
	if errors.Is(err, checkpoint.ErrAbandoned) && !call.save.opts.LocalOnly {
		r.checkLater(func() {
			if id, ok := call.save.commonID(); ok && id == call.id && r.store.hasCommitted(id) {
				r.failf("%s: Wait said that %s was abandoned, and it committed: %v", r.name, id, err)
			}
		})
	}
}

// checkCommitted judges a call that said that a save has committed.
func (r *simRank) checkCommitted(by string, call simCall) {
	if r.store.hasState(call.save) {
		return
	}
	r.checkLater(func() {
		// The id of a repeat that failed may be that of an earlier try.
		if call.err == nil || !r.launch.repeated[call.save.step] {
			r.failf("%s: %s succeeded, and the state of %s (version %d) never committed", r.name, by, call.id, call.save.version)
		}
	})
}

// checkSkipped judges Stats.Skipped, at a time when the calls are all settled.
func (r *simRank) checkSkipped(skipped int64, calls []simCall) {
	r.checkLater(func() {
		var abandoned []simID
		for _, call := range calls {
			if call.err == nil && !r.launch.repeated[call.save.step] && !r.store.hasState(call.save) {
				abandoned = append(abandoned, call.id)
			}
		}
		if len(abandoned) > 0 {
			r.count("skipped: required")
		}
		if skipped < int64(len(abandoned)) {
			r.failf("%s: Stats.Skipped is %d, and its saves %v were abandoned", r.name, skipped, abandoned)
		}
	})
}
