package checkpoint_test

import (
	"context"
	"sync"
	"testing"
	"time"
)

// simEvents must each occur in some seed of TestSimSafety.
var simEvents = []string{
	"fault: crash of one rank", "fault: crash of all ranks", "fault: lost request", "fault: lost reply", "fault: late write",
	"fault: outage", "fault: zombie", "fault: twin rank", "fault: lost disk", "fault: power cut", "fault: disk error", "fault: rot",
	"fault: brief denial", "fault: long denial", "fault: full store", "fault: out of descriptors", "fault: device",
	"fault: hindered salvage", "fault: cancelled save", "fault: cancelled wait", "fault: lost catalog",
	"flip: shard", "flip: manifest", "flip: catalog", "flip: message",
	"commit", "commit: borrows", "commit: salvaged", "commit: drained", "commit: local-only", "commit: imported", "commit: owed",
	"commit: binary", "commit: stream", "commit: device", "commit: second state of a step",
	"row: removed", "row: rejected", "row: damaged", "row: cooled", "row: archived", "row: rehydrated",
	"restore: fresh", "restore: resharded", "due: stop", "due: timed", "due: repeated",
	"stop: pinned save in the backlog", "stop: milestone in the backlog",
	"save: retried alone", "save: retried by all with the same state", "save: retried by all with a new state",
	"save: retried by all with new objects", "save: retried by all with a pin",
	"save: twice with a new state", "save: twice with new objects", "save: fenced",
	"store: forked", "store: copied beside a live launch", "store: forks ran at once", "store: reset", "store: repaired",
	"spool: dropped a waiting save", "wait: ok", "wait: abandoned", "close: ok", "copy: ok", "read: ok",
	"fault: partition", "fault: lying peer", "protect: ok", "protect: unprotected", "resume", "resume: again before the commit",
	"restore: before the commit", "restore: from peers", "restore: from peers before the commit", "restore: from the store before the commit",
	"salvage: required", "salvage: required of the copies", "skipped: required", "healing: required",
}

// TestSimSafety has launches crash, overlap and lose their disks beside an
// operator, on a store that may be forked, reset or repaired. Then all is calm,
// and one more job on each store must find everything in order.
func TestSimSafety(t *testing.T) {
	simulate(t, *simSeeds, simEvents, func(s *sim) {
		d := &simDirector{sim: s}
		d.hireOperators()
		d.launch()
		switch plot := s.rng.Float64(); {
		case plot < 0.12:
			d.fork()
			d.launchSome(1, 3)
		case plot < 0.18:
			backup := d.copyStore("original")
			d.launchSome(0, 1)
			d.quiet()
			s.reset(backup)
			d.hireOperators()
			d.launchSome(0, 1)
		case plot < 0.26:
			d.launchSome(0, 1)
			d.quiet()
			s.loseCatalog()
			d.hireOperators()
			d.launchSome(0, 1)
		case plot < 0.44:
			d.crashLoop = true
			d.launchSome(2, 3)
		default:
			d.launchSome(0, 2)
		}
		d.quiet()
		for _, store := range s.stores {
			if s.rng.chance(0.15) {
				o := &simOperator{sim: s, rng: s.rng.fork(), store: store}
				o.archiveAndRehydrate()
			}
			if store.hasLeftovers() && s.rng.chance(0.3) {
				d.importOver(store)
			}
			if store.hasLeftovers() && s.rng.chance(0.6) {
				l := s.newLaunchOf(store, len(s.nodes))
				l.hinderSalvage()
				l.start()
				s.running.Wait()
			}
			s.resume(store)
		}
		s.audit()
	})
}

// simDirector starts the launches and the operators of one seed.
type simDirector struct {
	*sim
	started    []*simLaunch
	overlapped bool
	crashLoop  bool // every launch dies before it has committed much
	staff      sync.WaitGroup
	dismissals []context.CancelFunc
}

func (d *simDirector) hireOperators() {
	for range d.rng.IntN(3) {
		d.hire(d.stores[0])
	}
}

func (d *simDirector) hire(store *simStore) {
	ctx, dismiss := context.WithCancel(context.Background())
	d.dismissals = append(d.dismissals, dismiss)
	d.operators++
	o := &simOperator{sim: d.sim, rng: d.rng.fork(), number: d.operators, store: store}
	d.spawn(&d.staff, func() { o.work(ctx) })
}

// importOver has an import find a dead job's leftovers, which chance would seldom arrange.
func (d *simDirector) importOver(store *simStore) {
	d.operators++
	o := &simOperator{sim: d.sim, rng: d.rng.fork(), number: d.operators, store: store}
	for _, name := range []string{"import", simPick(o.rng, "drain", "prune", "import", "verify")} {
		c := o.newClient(o.rng, "importer", store)
		o.command(c, name)
		c.kill()
	}
}

// quiet returns when nothing is running, and no request is on its way.
func (d *simDirector) quiet() {
	for _, dismiss := range d.dismissals {
		dismiss()
	}
	d.staff.Wait()
	d.running.Wait()
}

func (d *simDirector) launchSome(least, most int) {
	for range least + d.rng.IntN(most-least+1) {
		d.launch()
	}
}

// launch starts a launch with faults, and may return while it is still running.
func (d *simDirector) launch() {
	l := d.newLaunch(simPick(d.rng, d.stores...))
	if d.crashLoop && d.rng.chance(0.7) {
		l = d.newLaunchOf(l.store, len(d.nodes))
	}
	for _, other := range d.started {
		if other.over.Err() != nil {
			continue
		}
		d.overlapped = true
		if other.store == l.store {
			d.count("fault: zombie")
		} else {
			d.count("store: forks ran at once")
		}
	}
	if len(d.started) > 0 && !d.overlapped && d.rng.chance(0.5) { // only launches that overlap need ids of their own
		l.cfg.LaunchID = d.started[len(d.started)-1].cfg.LaunchID
	}
	d.started = append(d.started, l)
	switch theme := d.rng.Float64(); {
	case d.crashLoop || theme > 0.95:
		l.crashBeforeCommit()
	case theme < 0.08:
		l.denyWhilePacing()
	case theme < 0.18:
		l.stopWithBacklog()
		l.addFaults()
	default:
		l.addFaults()
	}
	l.start()
	if d.rng.chance(0.3) && !d.crashLoop {
		simSleep(l.over, d.rng.between(0, 3*time.Second))
	} else {
		<-l.over.Done()
	}
}

func (d *simDirector) copyStore(location string) *simStore {
	if d.started[len(d.started)-1].over.Err() == nil {
		d.count("store: copied beside a live launch")
	}
	return d.stores[0].copyTo(location)
}

func (d *simDirector) fork() {
	d.count("store: forked")
	fork := d.copyStore("fork")
	d.stores = append(d.stores, fork)
	if d.rng.chance(0.3) {
		d.hire(fork)
	}
}
