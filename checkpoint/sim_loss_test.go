package checkpoint_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// simSave is what the trainers know of a save, or an operator of an import.
type simSave struct {
	version int
	launch  *simLaunch // nil for an import
	step    int64
	world   int
	values  simValues
	opts    checkpoint.SaveOptions

	// The sim's lock guards the rest.
	ids       [simMostRanks]simID    // the last that each rank was given
	holders   [simMostRanks]*simRank // that were told that it is synced
	whole     time.Time              // when the last of them was
	protected time.Time              // when WaitProtected first succeeded
	skipped   bool                   // by a rank whose spool was full
}

// commonID returns the save's id, if every rank was given the same.
func (v *simSave) commonID() (simID, bool) {
	id := v.ids[0]
	return id, id != (simID{}) && !slices.ContainsFunc(v.ids[:v.world], func(other simID) bool { return other != id })
}

func (v *simSave) isPinned() bool { return v.opts.Pin != "" }

func (v *simSave) isMilestone() bool {
	every := v.launch.keep.EverySteps
	return !v.opts.LocalOnly && every > 0 && v.step%every == 0
}

func (v *simSave) mustBeKept() bool { return v.isPinned() || v.isMilestone() }

// noteBegun returns the one record of a version, which all ranks share.
func (s *sim) noteBegun(save *simSave) *simSave {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.saves[save.version] == nil {
		s.saves[save.version] = save
	}
	return s.saves[save.version]
}

// save returns a copy of a version's record, which is empty if nobody saved it.
func (s *sim) save(version int) simSave {
	s.mu.Lock()
	defer s.mu.Unlock()
	if save := s.saves[version]; save != nil {
		return *save
	}
	return simSave{}
}

// savesWhere returns copies of the records of launches' saves that match, oldest first.
func (s *sim) savesWhere(match func(*simSave) bool) []simSave {
	s.mu.Lock()
	defer s.mu.Unlock()
	var saves []simSave
	for _, save := range s.saves {
		if save.launch != nil && match(save) {
			saves = append(saves, *save)
		}
	}
	slices.SortFunc(saves, func(a, b simSave) int { return a.version - b.version })
	return saves
}

func (l *simLaunch) noteRepeated(step int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.repeated[step] = true
}

func (r *simRank) noteReturned(call simCall) {
	l, save := r.launch, call.save
	r.calls[save.step]++
	// The failure of a write in the background is reported by the call after it.
	r.failed[save.step] = r.failed[save.step] || call.err != nil
	if r.calls[save.step] > 1 && r.failed[save.step] {
		l.noteRepeated(save.step)
	}
	if call.id == (simID{}) {
		return
	}

	r.mu.Lock()
	other := slices.IndexFunc(save.ids[:], func(id simID) bool { return id != simID{} && id != call.id })
	ids := save.ids
	save.ids[r.rank] = call.id
	if call.synced {
		save.holders[r.rank] = r
		if !slices.Contains(save.holders[:save.world], nil) {
			save.whole = time.Now()
		}
	}
	r.mu.Unlock()
	if other >= 0 {
		r.checkLater(func() {
			if !l.hasRepeats() {
				r.failf("launch %d disagrees on the id of version %d: %s and %s", l.number, save.version, ids[other], call.id)
			}
		})
	}
}

func (r *simRank) noteSkipped(id simID) {
	if cat, _ := r.store.now(); !id.After(cat.Floor) {
		return
	}
	r.count("spool: dropped a waiting save")
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, save := range r.saves {
		if save.launch == r.launch && save.ids[r.rank] == id {
			save.skipped = true
		}
	}
}

// countBacklog counts the saves that must be kept, and that a stop finds waiting
// behind a later one.
func (l *simLaunch) countBacklog() {
	cat, _ := l.store.now()
	waiting := l.savesWhere(func(v *simSave) bool { return v.launch == l && v.ids[0].After(cat.Floor) })
	for _, save := range waiting[:max(len(waiting)-1, 0)] {
		if save.isPinned() {
			l.count("stop: pinned save in the backlog")
		}
		if save.isMilestone() {
			l.count("stop: milestone in the backlog")
		}
	}
}

// hasLeftovers reports whether any whole save of this store is still unsettled.
func (m *simStore) hasLeftovers() bool {
	cat, _ := m.now()
	return len(m.savesWhere(func(v *simSave) bool { return v.launch.store == m && !v.whole.IsZero() && !simSettled(cat, v.ids[0]) })) > 0
}

// checkLosses judges the whole saves that a swap has settled.
func (m *simStore) checkLosses(c *simClient, before *catalog.Catalog) {
	if c.rollsBack != (simID{}) || c.forces {
		return
	}
	for _, save := range m.savesWhere(func(v *simSave) bool {
		id, ok := v.commonID()
		return ok && v.launch.store == m && !v.whole.IsZero() && !simSettled(before, id) && simSettled(m.cat, id)
	}) {
		overtaken, inReach := m.newest.After(save.ids[0]), m.isWithinReach(c, &save)
		protected := save.isProtectedFrom(c.launch)
		switch {
		case m.wasGivenUp(save.ids[0]):
		case m.states[save.values.content(save.version)] && c.launch != nil && c.launch != save.launch && inReach:
			m.count("salvage: required")
		case inReach && (save.mustBeKept() || !overtaken && !save.skipped) || protected && !overtaken:
			m.suspectLoss(c, before, &save, overtaken)
		}
		if protected && !inReach {
			m.count("salvage: required of the copies")
		}
	}
}

// suspectLoss fails the simulation for a save that a swap has given up, unless it has
// committed or has an excuse.
func (m *simStore) suspectLoss(c *simClient, before *catalog.Catalog, save *simSave, overtaken bool) {
	_, badBase := m.badBase(before, save.ids[0], save.world, m.retired)
	if badBase || len(m.rotten) > 0 || m.states[save.values.content(save.version)] {
		return
	}
	loss := describeSimLoss(c, save, overtaken)
	m.tracef("SUSPECT: %s", loss)
	m.checkLater(func() {
		if !save.launch.repeated[save.step] {
			m.failf("%s", loss)
		}
	})
}

// isWithinReach reports whether a client could have had every shard of a save.
// One that is not of the save's launch looks once, as it begins.
func (m *simStore) isWithinReach(c *simClient, save *simSave) bool {
	looked, sees := c.born, func(node *simNode) bool { return node == c.drains }
	if c.launch == save.launch {
		looked, sees = time.Now(), func(*simNode) bool { return true }
	} else if c.launch != nil {
		looked, sees = c.launch.began, c.launch.isOn
	}
	for rank, r := range save.holders[:save.world] {
		stored, ok := m.created[m.cat.Locate(save.ids[0]).Shard(rank)]
		spooled := save.launch.cfg.Spool != "" && r.wipes == r.node.wipes.Load() && sees(r.node)
		if !spooled && (!ok || !stored.at.Before(looked)) {
			return false
		}
	}
	return save.whole.Before(looked)
}

func describeSimLoss(c *simClient, save *simSave, overtaken bool) string {
	kind := "save"
	switch {
	case save.isPinned():
		kind = "pinned save"
	case save.isMilestone():
		kind = "milestone save"
	case save.opts.LocalOnly:
		kind = "local-only save"
	}
	fate := "was abandoned by its own job"
	switch {
	case c.launch == nil:
		fate = "was settled by a command"
	case c.launch != save.launch:
		fate = "was not salvaged"
	case save.skipped:
		fate = "was dropped from a full spool"
	case overtaken:
		fate = "was passed over for a later one"
	}
	return fmt.Sprintf("the whole %s %s (version %d) %s, in a swap by %s", kind, save.ids[0], save.version, fate, c.name)
}
