package checkpoint_test

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// copyTo copies a store at one instant, as a file system's snapshot does.
func (m *simStore) copyTo(location string) *simStore {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tracef("the %s is copied, for the %s", m.location, location)
	objects := m.objects.Clone()
	objects.SetLocation(location)
	return &simStore{
		sim: m.sim, objects: objects, location: location, cat: m.cat, latest: slices.Clone(m.latest), newest: m.newest,
		created: maps.Clone(m.created), reads: maps.Clone(m.reads), versions: maps.Clone(m.versions), states: maps.Clone(m.states),
		line: maps.Clone(m.line), inherited: maps.Clone(m.line), rolledBack: m.rolledBack,
		drafts: map[*simLaunch]simID{}, resumes: slices.Clone(m.resumes),
		rotten: maps.Clone(m.rotten), retired: maps.Clone(m.retired), archived: m.archived, thawed: m.thawed,
	}
}

// reset puts an earlier copy in the place of the original. Nothing may be
// running: a live job would collect the copy's checkpoints as its own garbage.
func (s *sim) reset(backup *simStore) {
	s.count("store: reset")
	s.tracef("the original is reset from its copy")
	s.replaceOriginal(backup)
}

func (s *sim) replaceOriginal(by *simStore) {
	s.stores[0].replaced.Store(true)
	s.stores[0] = by
}

// checkLine makes sure that a row is a save of this store's line of launches.
func (m *simStore) checkLine(c *simClient, row *catalog.Row, save *simSave) {
	l := save.launch
	if l == nil {
		return // an import has no spool to come from
	}
	if _, ok := m.line[l]; !ok {
		m.failf("%s committed %s, a save of launch %d, which is not of its store's line", c.name, row.ID, l.number)
		return
	}
	m.line[l]++
	if l.generation.Load() != row.ID.Generation {
		m.failf("%s has the wrong generation: its launch had %d", row.ID, l.generation.Load())
	}
	if l.store == m {
		return
	}
	// A shard that came with the copy, or that was taken in good time, is the copy's own.
	for rank := range row.World {
		sender := m.created[m.cat.Locate(row.ID).Shard(rank)].by
		if sender != nil && sender.store == m && l.hadSeen(m.inherited[l]+1, sender.born) {
			m.failf("%s committed %s, a save of launch %d, which had gone on committing in the store's original", c.name, row.ID, l.number)
			return
		}
	}
}

// noteSeen records that this rank had heard of so many commits before a call
// that has now synced a save or closed the job.
func (r *simRank) noteSeen(commits int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for int64(len(r.seen)) < commits {
		r.seen = append(r.seen, time.Now())
	}
}

// hadSeen reports whether, by some time, every spool of a launch could tell that
// it had made so many commits. A copy of the store may look in any one of them.
func (l *simLaunch) hadSeen(commits int, by time.Time) bool {
	l.sim.mu.Lock()
	defer l.sim.mu.Unlock()
	knew := map[int]bool{}
	for _, r := range l.ranks {
		soundDisk := l.cfg.Spool != "" && r.diskFlakiness == 0 && r.noDescriptors == simSpell{}
		if soundDisk && len(r.seen) >= commits && r.seen[commits-1].Before(by) {
			knew[r.rank] = true
		}
	}
	return len(knew) == l.world
}

// loseCatalog deletes or garbles the original's catalog, and has it repaired.
// Nothing may be running. A repair may give out generations again and forgets
// what was removed, so the model starts afresh too.
func (s *sim) loseCatalog() {
	old := s.stores[0]
	if len(old.cat.Rows) == 0 {
		return // without a save it would be a fresh run
	}
	s.count("fault: lost catalog")
	m := old.copyTo(old.location)
	m.lost, m.cat, m.rolledBack = old.cat, &catalog.Catalog{}, 0
	s.replaceOriginal(m)
	if s.rng.chance(0.5) {
		m.objects.Put(format.CatalogName, []byte("{"))
	} else if err := m.objects.Remove(context.Background(), format.CatalogName); err != nil {
		s.failf("the catalog cannot be deleted: %v", err)
	}
	for _, calm := range []bool{s.rng.chance(0.5), true} {
		c := s.newClient(s.rng, "repairer", m)
		c.mustSucceed = calm
		if !calm {
			c.flakiness, c.flips = simPick(s.rng, 0, 0.02), simPick(s.rng, 0, 0.04)
		}
		_, _, err := checkpoint.Repair(c.life, c.connect(m), c.runOptions())
		c.outcome("repair", err)
		c.kill()
		s.running.Wait()
		if m.lost == nil {
			return
		}
	}
	s.failf("a repair left the catalog lost")
}

// checkRepair judges the swap that has replaced a lost catalog.
func (m *simStore) checkRepair(c *simClient) {
	m.count("store: repaired")
	for i := range m.lost.Rows {
		was := &m.lost.Rows[i]
		switch row := m.cat.Row(was.ID); {
		case row == nil:
			m.failf("%s left %s out of the repaired catalog", c.name, was.ID)
		case was.Damage == "" && row.Damage != "" && !m.touchesRot(was):
			m.failf("%s marked the sound checkpoint %s as damaged: %s", c.name, row.ID, row.Damage)
		}
	}
	reads := m.reads
	m.reads = map[simID][]string{}
	for i := range m.cat.Rows {
		row := &m.cat.Rows[i]
		// One that was removed may have lost some objects and kept its manifest.
		if m.lost.Row(row.ID) == nil && (row.Damage != "" || simOffline(row)) {
			m.rotten[row.ID] = true
			m.rotted.Store(true)
		}
		m.noteListed(row)
		m.reads[row.ID] = append(m.reads[row.ID], reads[row.ID]...)
	}
	// What the earlier launches left in their spools was given up with the catalog.
	m.lost, m.line, m.resumes = nil, map[*simLaunch]int{}, nil
}
