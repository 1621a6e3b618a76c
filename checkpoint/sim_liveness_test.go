package checkpoint_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
)

// calm makes a launch one in which no call has an excuse to fail.
func (l *simLaunch) calm() {
	l.cfg.Timeout, l.cfg.DrainTimeout, l.cfg.CommitTimeout, l.cfg.BlockWhenFull = 5*time.Minute, 15*time.Minute, 30*time.Minute, true
	for _, r := range l.ranks {
		r.mustSucceed = true
	}
}

// plain makes a calm launch save each step to a spool, on all the nodes.
func (l *simLaunch) plain(steps int) {
	l.calm()
	l.cfg.Spool, l.cfg.Schedule = simSpool, checkpoint.Schedule{EverySteps: 1}
	l.steps, l.lockstep = make([]simStep, steps), true
	for i, r := range l.ranks {
		r.stopAt, r.node = 0, l.nodes[i%len(l.nodes)]
	}
}

// TestSimCalm has slow links and no faults, so every call must succeed, whatever
// the mix of modes, schedules, restores and stops.
func TestSimCalm(t *testing.T) {
	simulate(t, max(*simSeeds/10, 1), nil, func(s *sim) {
		for range 2 {
			l := s.newLaunch(s.stores[0])
			l.calm()
			for _, r := range l.ranks {
				r.uploadTime = s.rng.between(0, simPick(s.rng, s.latency, 30*s.latency))
			}
			l.start()
			s.running.Wait()
		}
		s.audit()
	})
}

// resume runs a job without faults on every node. It must restore, save and
// close, and the model holds it to salvaging all that is whole.
func (s *sim) resume(store *simStore) {
	if s.rng.chance(0.12) {
		s.heal(store)
		return
	}
	l := s.newLaunchOf(store, len(s.nodes))
	l.plain(1)
	l.start()
	s.running.Wait()
}

// heal is resume with a first save that fails on one rank. However the ranks
// then retry it, their later saves must commit.
func (s *sim) heal(store *simStore) {
	const laterSteps = 5
	l := s.newLaunchOf(store, max(len(s.nodes), 2))
	l.plain(1 + laterSteps)
	l.healing, l.stepTime = true, time.Second
	l.failSave(0)
	l.steps[1+s.rng.IntN(laterSteps)].twice = simPick(s.rng, simNoSecond, simNewState)
	l.start()
	s.running.Wait()

	later := s.savesWhere(func(v *simSave) bool { return v.launch == l && v.version >= simVersionOf(l.number, 2) })
	if len(later) == 0 {
		return // it had nothing sound to restore
	}
	s.count("healing: required")
	if !slices.ContainsFunc(later, func(v simSave) bool { return store.hasState(&v) }) {
		s.failf("launch %d did not heal: after one failed save, none of its next %d steps committed", l.number, laterSteps)
	}
}

// TestSimLiveness saves ten times as fast as the slowest rank can upload, while
// the others are up to ten times faster than it. Commits must keep coming, and
// come again by themselves after an outage.
func TestSimLiveness(t *testing.T) {
	simulate(t, max(*simSeeds/100, 1), nil, func(s *sim) {
		const (
			upload = 2 * time.Second
			steps  = 150
			// A commit takes an upload, and the skipping of what some rank dropped.
			longestGap = 3 * upload
		)
		s.keep, s.latency = retention.Policy{Last: 2}, 10*time.Millisecond
		l := s.newLaunchOf(s.stores[0], 2+s.rng.IntN(simMostRanks-1))
		l.plain(steps)
		l.stepTime = upload / 10
		from := time.Now().Add(s.rng.between(3*upload, 5*upload))
		to := from.Add(s.rng.between(0, 2*upload))
		slowest, outage := s.rng.IntN(l.world), simPick(s.rng, 0, 0.5, 1)
		for _, r := range l.ranks {
			r.uploadTime = s.rng.between(upload/10, upload)
			if r.rank == slowest {
				r.uploadTime = upload
			}
			if s.rng.chance(outage) {
				r.outage = simSpell{from, to}
			}
		}
		l.start()
		s.running.Wait()

		last := s.began
		for _, commit := range append(l.store.commits, time.Now()) {
			limit := last.Add(longestGap)
			if outage > 0 && last.Before(to) && commit.After(from) {
				limit = to.Add(to.Sub(from) + longestGap) // retries back off for about as long as it lasted
			}
			if commit.After(limit) {
				s.failf("nothing committed from %s to %s", last.Sub(s.began), commit.Sub(s.began))
			}
			last = commit
		}
		s.audit()
	})
}
