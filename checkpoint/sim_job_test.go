package checkpoint_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

// simRank is a trainer's process.
type simRank struct {
	*simClient
	rng     *simRand
	rank    int
	node    *simNode
	stopAt  int // the step at which it is told to stop, if not 0
	stopped time.Time
	lies    float64 // the share of its replies to peers in which a bit flips

	disk     *memfs.FS
	wipes    int64
	spoolDir atomic.Pointer[string] // where its shards go
	writing  atomic.Bool            // a save may be on its way to the spool
	inherits atomic.Bool            // an earlier launch's shard may count against its budget
	job      *checkpoint.Job
	state    *simState

	calls  map[int64]int  // to Save, by step
	failed map[int64]bool // whether any of those gave an error
	bound  []simCall      // the calls that were not local-only
	seen   []time.Time    // by when it had heard of each of its launch's commits; the sim's lock guards it
}

func (r *simRank) run(stoppable bool) {
	defer r.kill()
	l, cfg, stop := r.launch, r.launch.cfg, make(chan struct{})
	cfg.Rank, cfg.Store, cfg.Logger = r.rank, r.connect(r.store), r.logger()
	if stoppable {
		cfg.Schedule.Stop, cfg.Schedule.Grace = stop, l.grace
	}
	simSleep(r.life, r.rng.between(0, 8*r.latency))
	view, disk, wipes := r.node.attach(r.simClient, r.watchSpool)
	r.disk, r.wipes = disk, wipes
	cfg.SetSeams(view, simChunk, simBlock)
	r.joinNetwork(&cfg)

	_, since := r.store.now()
	start := time.Now()
	job, err := checkpoint.Join(r.life, cfg)
	r.checkDeadline("Join", r.orProgress(start), 3*cfg.Timeout+cfg.DrainTimeout)
	if !r.outcome("join", err) {
		if len(l.ranks) == l.world || r.rank != l.ranks[l.world].rank { // a twin may lose its seat
			l.breakUp()
		} else {
			time.AfterFunc(200*r.latency, l.breakUp)
		}
		return
	}
	r.job = job
	defer job.Crash()
	cat, _ := r.store.now()
	r.inherits.Store(len(cat.Rows) > 0)
	l.agree("which process has the seat", r.rank, fmt.Sprint(r.salt))
	finished := r.train(since, stop)
	l.leaving.Store(true)
	if !finished {
		l.breakUp()
	}
	if r.life.Err() == nil {
		defer context.AfterFunc(r.life, job.Crash)()
		r.close()
	}
}

// train reports whether it got to the end, or to an agreed stop.
func (r *simRank) train(since int, stop chan<- struct{}) bool {
	l := r.launch
	step, ok := r.restore(0, since)
	for i := 1; ok && i <= len(l.steps); i++ {
		if l.steps[i-1].restore {
			_, since := r.store.now()
			if !l.meet("restore", i) {
				return false
			}
			step, ok = r.restore(i, since)
			if !ok {
				return false
			}
		}
		if i == r.stopAt {
			r.stop(stop)
		}
		if !simSleep(r.life, r.rng.between(l.stepTime/2, l.stepTime*3/2)) || l.lockstep && !l.meet("step", i) {
			return false
		}
		step++
		due, answered := r.due(step)
		if !answered {
			return false
		}
		l.agree("what is due at step", i, fmt.Sprint(due))
		if due.Save && !due.Stop && !due.LocalOnly && l.cfg.Schedule.Every > 0 {
			r.count("due: timed")
		}
		ok = !due.Save || r.saveStep(i, step, due.LocalOnly)
		if i == l.dieAfter {
			r.dieSoon()
			return false
		}
		if due.Stop {
			r.count("due: stop")
			l.countBacklog()
			break
		}
	}
	return ok
}

func (r *simRank) stop(signal chan<- struct{}) {
	r.tracef("%s: is told to stop", r.name)
	r.stopped = time.Now()
	r.launch.mu.Lock()
	defer r.launch.mu.Unlock()
	r.launch.stopped = r.stopped
	close(signal)
}

// due asks again after an error, for as long as nothing but a passing fault can
// be its cause. It must then get an answer soon after the fault has passed.
func (r *simRank) due(step int64) (checkpoint.Due, bool) {
	const recovery = 20 * time.Second // several of the longest pauses between retries
	l, first := r.launch, time.Now()
	for {
		start := time.Now()
		due, err := r.job.Due(r.life, step)
		r.checkDeadline("Due", start, r.orGrace(start, l.cfg.Timeout))
		if r.outcome("due", err) {
			return due, true
		}
		dead := slices.ContainsFunc(l.ranks, func(other *simRank) bool { return other.life.Err() != nil })
		if dead || l.flaky || l.leaving.Load() || l.isFenced() || l.graceHasPassed() {
			return due, false
		}
		if min(start.Sub(first), start.Sub(l.healthy)) > recovery {
			r.failf("%s: Due still fails on a healthy store: %v", r.name, err)
			return due, false
		}
		r.count("due: repeated")
		simSleep(r.life, time.Second)
	}
}

func (r *simRank) restore(n, since int) (step int64, ok bool) {
	l, start, loads := r.launch, time.Now(), 0
	from, found, err := r.job.RestoreFunc(r.life, func(ctx context.Context, s *checkpoint.Snapshot) error {
		loads++
		return r.load(ctx, s, r.rank, l.world)
	})
	// It waits for its saves, for a choice, and for a vote on each that it tries.
	r.checkDeadline("Restore", r.orProgress(start), l.cfg.DrainTimeout+time.Duration(2+loads+len(from.Skipped))*l.cfg.Timeout)
	if !r.outcome("restore", err) {
		return 0, false
	}
	l.agree("restore", n, fmt.Sprint(from.ID, found))
	passedArchive := len(from.Skipped) > 0 && r.store.hasArchived()
	r.countSources(from)
	switch {
	case from.Pending:
		r.checkPending(from)
	case !r.store.wasLatest(simID(from.ID), since) && r.rank == 0 && !passedArchive || found != (from.ID != checkpoint.ID{}):
		r.failf("%s restored %s (found: %t), which was not the latest", r.name, from.ID, found)
	case found && !r.store.hasListed(simID(from.ID), simVersion(from.Checkpoint)):
		r.failf("%s restored %s as version %d, which its store never listed", r.name, from.ID, simVersion(from.Checkpoint))
	case !found:
		r.count("restore: fresh")
	case len(from.Skipped) > 0:
		r.count("restore: fell back")
	case from.World != l.world:
		r.count("restore: resharded")
	}
	return from.Step, true
}

func (r *simRank) close() {
	start := time.Now()
	err := r.job.Close()
	r.checkDeadline("Close", start, r.launch.cfg.DrainTimeout)
	if !r.outcome("close", err) || len(r.bound) == 0 {
		return
	}
	stats := r.job.Stats()
	r.noteSeen(stats.Commits)
	r.checkCommitted("Close", r.bound[len(r.bound)-1])
	r.checkSkipped(stats.Skipped, r.bound)
}

// watchSpool tells the model when this rank skips a save as the spool's
// documentation allows: at its budget, to make room for another. It goes by the
// attempt, since the save is given up even if the disk then fails.
func (r *simRank) watchSpool(op memfs.Op) {
	if _, ok := simShardID(op.NewPath); ok {
		r.spoolDir.Store(new(filepath.Dir(op.NewPath)))
	}
	if op.Kind != memfs.OpRename && op.Kind != memfs.OpRemove || !r.writing.Load() {
		return
	}
	id, ok := simShardID(op.Path)
	if !ok || !strings.Contains(op.Path, fmt.Sprintf(".rank-%d.", r.rank)) {
		return
	}
	files := r.filesOf(r.simClient)
	if r.inherits.Load() {
		files++
	}
	// A rank that has been replaced still counts the files that its successor has swept.
	if files >= r.launch.cfg.SpoolSaves || r.launch.isFenced() {
		r.noteSkipped(id)
	}
}

func (r *simRank) checkBudget() {
	dir := r.spoolDir.Load()
	if dir == nil {
		return
	}
	prefix, infix := fmt.Sprintf("%s/%d-", *dir, r.launch.generation.Load()), fmt.Sprintf(".rank-%d.", r.rank)
	var own []string
	for _, path := range r.disk.Files() {
		if strings.HasPrefix(path, prefix) && strings.Contains(path, infix) && !strings.HasSuffix(path, ".cache") {
			own = append(own, filepath.Base(path))
		}
	}
	if len(own) > r.launch.cfg.SpoolSaves {
		r.failf("%s has more than its %d saves in the spool: %s", r.name, r.launch.cfg.SpoolSaves, own)
	}
}
