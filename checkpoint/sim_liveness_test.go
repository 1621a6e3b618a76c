package checkpoint_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
)

// simSave is what the trainers know of a save.
type simSave struct {
	launch *simLaunch
	step   int64
	world  int
	opts   checkpoint.SaveOptions

	id      simID
	holders [simMostRanks]*simRank // that were told it is synced, and have not dropped it
}

func (s *sim) noteBegun(version int, save *simSave) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.saves[version] == nil {
		s.saves[version] = save
	}
}

func (s *sim) noteWritten(version int, id simID, by *simRank) {
	s.mu.Lock()
	defer s.mu.Unlock()
	save := s.saves[version]
	save.id, save.holders[by.rank] = id, by
}

func (s *sim) noteDropped(id simID, rank int) {
	cat, _ := s.main.now()
	if id.After(cat.Floor) {
		s.count("spool: dropped a waiting save")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, save := range s.saves {
		if save.id == id {
			save.holders[rank] = nil
		}
	}
}

func (s *sim) save(version int) simSave {
	s.mu.Lock()
	defer s.mu.Unlock()
	if save := s.saves[version]; save != nil {
		return *save
	}
	return simSave{launch: &simLaunch{}}
}

// salvageable looks at the unsettled saves that every rank was told are synced,
// and that no rank has dropped or lost since. Nothing may be running.
func (s *sim) salvageable() (newest simID, pinned []simID) {
	cat, _ := s.main.now()
	for _, save := range s.saves {
		lost := slices.ContainsFunc(save.holders[:save.world], func(r *simRank) bool {
			return r == nil || save.launch.cfg.Spool != "" && r.wipes != r.node.wipes
		})
		if lost || !save.id.After(cat.Floor) {
			continue
		}
		if _, bad := s.main.badBase(cat, save.id, save.world); bad {
			continue
		}
		if save.id.After(newest) {
			newest = save.id
		}
		if save.opts.Pin != "" {
			pinned = append(pinned, save.id)
		}
	}
	return newest, pinned
}

// calm makes a launch one in which no call has an excuse to fail.
func (l *simLaunch) calm() {
	l.cfg.Timeout, l.cfg.DrainTimeout, l.cfg.CommitTimeout, l.cfg.BlockWhenFull = 0, 0, 0, true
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
			l := s.newLaunch()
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

// resume runs a job without faults on every node. It must salvage what can be,
// restore, save and close.
func (s *sim) resume() {
	want, pinned := s.salvageable()
	l := s.newLaunchOf(len(s.nodes))
	l.plain(1)
	l.start()
	s.running.Wait()
	if want == (simID{}) || s.main.hasRotted() {
		return
	}
	s.count("salvage: required")
	if !slices.ContainsFunc(s.main.latest, func(id simID) bool { return !want.After(id) && id.Generation < l.generation.Load() }) {
		s.failf("%s was whole on the disks and in the store, and was not salvaged", want)
	}
	for _, id := range pinned {
		if !s.main.hasCommitted(id) {
			s.failf("%s was pinned and whole, and was not salvaged", id)
		}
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
		l := s.newLaunchOf(2 + s.rng.IntN(simMostRanks-1))
		l.plain(steps)
		l.stepTime = upload / 10
		from := time.Now().Add(s.rng.between(3*upload, 5*upload))
		to := from.Add(s.rng.between(0, 2*upload))
		slowest, outage := s.rng.IntN(l.world), simPick(s.rng, 0, 0.5, 1)
		for _, r := range l.ranks {
			if r.uploadTime = s.rng.between(upload/10, upload); r.rank == slowest {
				r.uploadTime = upload
			}
			if s.rng.chance(outage) {
				r.outageFrom, r.outageTo = from, to
			}
		}
		l.start()
		s.running.Wait()

		last := s.began
		for _, commit := range append(s.main.commits, time.Now()) {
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
