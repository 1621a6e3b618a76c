package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

type simID = format.ID

// simStore is a store, and the model of what may happen to it. It reads the
// catalog's fields and uses none of its rules.
//
// A checkpoint is loaded in full as it commits. After that it stays restorable
// if no object changes and none that the load read is deleted.
type simStore struct {
	*sim
	objects  *memstore.Store
	location string
	replaced atomic.Bool // by another in the same location

	mu         sync.Mutex // makes a write and its check one step
	cat        *catalog.Catalog
	lost       *catalog.Catalog       // what the catalog was, until a repair
	created    map[string]simCreation // by object
	reads      map[simID][]string     // by every checkpoint that was ever listed
	versions   map[simID]int          // of those
	states     map[simContent]bool    // of those
	newest     simID                  // of those
	latest     []simID                // after each swap
	commits    []time.Time
	line       map[*simLaunch]int   // the launches whose saves may commit, and how many have
	inherited  map[*simLaunch]int   // that line as it was when this store was copied
	rolledBack int64                // the generation that the last rollback began
	drafts     map[*simLaunch]simID // the save from which each launch resumed before its commit
	resumes    []catalog.Skip       // what each launch that resumed gave up, and what it kept
	rotten     map[simID]bool
	retired    map[simID]bool // checkpoints that have been damaged or archived at some time
	archived   bool           // anything, ever
	thawed     bool           // a rehydration has been asked for
}

// simCreation is who stored an object, and when.
type simCreation struct {
	by *simClient
	at time.Time
}

func (s *sim) newStore(location string) *simStore {
	objects := memstore.New()
	objects.SetLocation(location)
	objects.SetRehydration(10 * s.latency)
	return &simStore{
		sim: s, objects: objects, location: location, cat: &catalog.Catalog{}, latest: []simID{{}},
		created: map[string]simCreation{}, reads: map[simID][]string{}, versions: map[simID]int{}, states: map[simContent]bool{},
		line: map[*simLaunch]int{}, drafts: map[*simLaunch]simID{}, rotten: map[simID]bool{}, retired: map[simID]bool{},
	}
}

// apply lands a request, and judges what it did.
func (m *simStore) apply(c *simClient, op memstore.Op, do func(context.Context) error) error {
	ctx := context.Background()
	if op.Kind != memstore.OpCreate && op.Kind != memstore.OpRemove && op.Kind != memstore.OpSwap {
		return do(ctx)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	old, existed := m.objects.Get(op.Name)
	if err := do(ctx); err != nil {
		return err
	}
	switch {
	case simIsPulse(op.Name): // Nothing may depend on these, so anything may happen to them.
	case op.Kind == memstore.OpSwap:
		m.checkSwap(c)
	case op.Kind == memstore.OpRemove && existed && !m.isGarbage(op.Name) && !m.makesRoom(op.Name) && !m.isPast(op.Name):
		m.failf("%s deleted %s, which is still needed", c.name, op.Name)
	case op.Kind == memstore.OpCreate && existed:
		if now, _ := m.objects.Get(op.Name); !slices.Equal(now, old) {
			m.failf("%s changed the stored object %s", c.name, op.Name)
		}
	case op.Kind == memstore.OpCreate:
		m.created[op.Name] = simCreation{c, time.Now()}
	}
	return nil
}

// simIsPulse reports whether a name is that of a sign of life.
func simIsPulse(name string) bool {
	return strings.HasPrefix(name, "group/") && (strings.Contains(name, "/beat") || strings.HasSuffix(name, "/bulletin"))
}

func (m *simStore) isGarbage(name string) bool {
	path := strings.Split(name, "/")
	if len(path) < 4 {
		return false
	}
	if path[0] == "group" {
		generation, _ := format.ParseNumber(path[2])
		return generation < m.cat.Generation
	}
	id, _ := format.ParseID(path[2])
	return simSettled(m.cat, id) && !slices.ContainsFunc(m.cat.Rows, func(row catalog.Row) bool {
		return row.ID == id || slices.Contains(m.reads[row.ID], name)
	})
}

// isPast reports whether a name is of a message that every rank of its launch is done with.
func (m *simStore) isPast(message string) bool {
	path := strings.Split(message, "/")
	if len(path) < 5 || path[0] != "group" {
		return false
	}
	launchDir := strings.Join(path[:4], "/")
	series, rest, _ := strings.Cut(path[4], "-")
	var n int64
	_, _ = fmt.Sscanf(rest, "%d", &n) // The reports of trouble have no number here.
	switch series {
	case "notes", "lost", "confirm":
		return n < m.cat.LastCommit()
	case "pace", "restore":
		for name := range m.created {
			var later int64
			if _, err := fmt.Sscanf(name, launchDir+"/"+series+"-%d", &later); err == nil && later > n && strings.HasSuffix(name, ".outcome") {
				return true
			}
		}
	}
	return series == "trouble"
}

// makesRoom reports whether a name is of a message of a generation that has closed.
// Those are deleted early when a store is full.
func (m *simStore) makesRoom(name string) bool {
	return m.cat.Phase == catalog.Closed && strings.HasPrefix(name, "group/")
}

// simOwed reports whether a tool has kept a dead job's save pending.
func simOwed(cat *catalog.Catalog, id simID) bool {
	return id.After(cat.Owed.After) && id.Generation < cat.Owed.Before
}

func simSettled(cat *catalog.Catalog, id simID) bool {
	return !id.After(cat.Floor) && !simOwed(cat, id)
}

func simGood(row *catalog.Row) bool { return row.Damage == "" && !row.Rejected }

func simOffline(row *catalog.Row) bool { return row.Class == tier.Archive || row.Rehydrating }

func simNewestGood(cat *catalog.Catalog) simID {
	if row := cat.Newest(simGood); row != nil {
		return row.ID
	}
	return simID{}
}

func (m *simStore) checkSwap(c *simClient) {
	before := m.cat
	after, err := catalog.Load(context.Background(), m.objects)
	if err != nil {
		m.failf("%s wrote a catalog that cannot be read: %v", c.name, err)
		return
	}
	m.cat, m.latest = after, append(m.latest, simNewestGood(after))
	m.tracef("%s: generation %d, %s, floor %s, %d rows, latest %s", c.name, after.Generation, after.Phase, after.Floor, len(after.Rows), simNewestGood(after))
	if m.lost != nil {
		m.checkRepair(c)
		return
	}
	if before.Floor.After(after.Floor) || before.Generation > after.Generation {
		m.failf("%s lowered the floor from %s to %s, or the generation from %d to %d", c.name, before.Floor, after.Floor, before.Generation, after.Generation)
	}
	if c.launch != nil && after.Generation > before.Generation {
		c.launch.generation.Store(after.Generation)
		c.launch.began, m.line[c.launch] = time.Now(), 0
	}
	if c.launch != nil && after.Floor != before.Floor && c.launch.generation.Load() != after.Generation {
		m.failf("%s of the fenced generation %d settled %s in generation %d", c.name, c.launch.generation.Load(), after.Floor, after.Generation)
	}
	if c.rollsBack != (simID{}) {
		m.rolledBack = after.Generation
		if simNewestGood(after) != c.rollsBack || after.Generation == before.Generation {
			m.failf("a rollback to %s left %s as the latest, in generation %d", c.rollsBack, simNewestGood(after), after.Generation)
		}
	}
	for i := range after.Rows {
		row := &after.Rows[i]
		if !simGood(row) || simOffline(row) {
			m.retired[row.ID] = true
		}
		switch was := before.Row(row.ID); {
		case was == nil:
			m.checkCommit(c, before, row)
		case was.Rejected != row.Rejected:
			m.count("row: rejected")
			if was.Rejected || c.rollsBack == (simID{}) {
				m.failf("%s changed whether %s is rolled back", c.name, row.ID)
			}
		case was.Damage == "" && row.Damage != "":
			m.count("row: damaged")
			if !m.touchesRot(row) {
				m.failf("%s marked the sound checkpoint %s as damaged: %s", c.name, row.ID, row.Damage)
			}
		case was.Class != row.Class || was.Rehydrating != row.Rehydrating:
			m.checkMove(c, was, row)
		}
	}
	for i := range before.Rows {
		if row := &before.Rows[i]; after.Row(row.ID) == nil {
			m.checkRemoval(c, row)
		}
	}
	if before.Phase == catalog.Forming && after.Phase == catalog.Running && after.Floor.Generation < after.Generation {
		m.drafts[c.launch] = after.Skip.Spared[len(after.Skip.Spared)-1]
		m.checkResume(c, before)
	}
	if after.Floor.After(before.Floor) || after.Owed != before.Owed {
		m.checkLosses(c, before)
	}
}

// checkMove judges a change of a row's access tier.
func (m *simStore) checkMove(c *simClient, was, row *catalog.Row) {
	switch {
	case row.Class == tier.Archive:
		m.count("row: archived")
		m.archived = true
		if row.ID == simNewestGood(m.cat) {
			m.failf("%s archived %s, which is the newest good checkpoint", c.name, row.ID)
		}
	case row.Rehydrating:
		m.thawed = true
	case was.Rehydrating:
		m.count("row: rehydrated")
	default:
		m.count("row: cooled")
	}
}

func (m *simStore) checkCommit(c *simClient, before *catalog.Catalog, row *catalog.Row) {
	if _, again := m.reads[row.ID]; again || simSettled(before, row.ID) || row.ID.Generation < m.rolledBack {
		m.failf("%s committed %s, which was settled or rolled back: the floor was %s", c.name, row.ID, before.Floor)
	}
	m.commits = append(m.commits, time.Now())
	save := m.save(int(row.Metrics["version"]))
	if save.step != row.Step || save.world != row.World {
		m.failf("%s is listed as step %d of %d ranks, and was saved as step %d of %d", row.ID, row.Step, row.World, save.step, save.world)
	}
	if m != m.mirror {
		m.checkLine(c, row, &save)
		latest := row.ID
		if imported := simNewestGood(before); simOwed(before, row.ID) && imported.After(row.ID) {
			m.count("commit: owed")
			latest = imported
		}
		if save.isPinned() && !row.Pins.Has(save.opts.Pin) || simNewestGood(m.cat) != latest {
			m.failf("%s lacks its pin, or %s is not the latest", row.ID, latest)
		}
	}
	if base, ok := m.badBase(before, row.ID, row.World, nil); ok {
		m.failf("%s committed, and its base %s was not listed as good", row.ID, base)
	}
	m.noteListed(row)
	for event, happened := range map[string]bool{
		"commit": true, "commit: borrows": len(row.Borrows) > 0, "commit: local-only": save.opts.LocalOnly,
		"commit: salvaged": c.launch != nil && c.launch != save.launch, "commit: imported": save.launch == nil,
		"commit: drained": c.launch == nil && save.launch != nil && m != m.mirror,
		"commit: binary":  save.values.binary, "commit: stream": save.values.stream, "commit: device": save.values.device,
		"commit: second state of a step": save.values.content(save.version).objects%10 != 0,
	} {
		if happened {
			m.count(event)
		}
	}
}

// noteListed loads a row that has just been listed, and remembers it.
func (m *simStore) noteListed(row *catalog.Row) {
	version := int(row.Metrics["version"])
	reads, err := m.restore(row)
	if err != nil {
		m.failf("%s committed and does not restore: %v", row.ID, err)
	}
	m.reads[row.ID], m.versions[row.ID] = reads, version
	if m.save(version).launch != nil { // An import overtakes no save.
		m.newest = row.ID
	}
	m.states[m.save(version).values.content(version)] = true
}

// badBase returns a checkpoint that a stored shard of a save borrowed from, and
// that a catalog does not list as good.
func (m *simStore) badBase(cat *catalog.Catalog, id simID, world int, alsoBad map[simID]bool) (simID, bool) {
	for rank := range world {
		data, _ := m.objects.Get(cat.Locate(id).Shard(rank))
		r, err := object.OpenStored(context.Background(), m.objects, cat.Locate(id), rank, int64(len(data)))
		if err != nil {
			continue
		}
		if info, err := r.Info(); err == nil && len(info.Lenders) > 0 {
			if base := cat.Row(info.Base); base == nil || !simGood(base) || simOffline(base) || alsoBad[base.ID] {
				return info.Base, true
			}
		}
	}
	return simID{}, false
}

// restore loads a checkpoint from this store alone, and returns what it needs.
func (m *simStore) restore(row *catalog.Row) (reads []string, err error) {
	var mu sync.Mutex
	ctx := context.Background()
	opts := checkpoint.RunOptions{ReadOnly: true}
	opts.SetSeams(nil, simChunk, simBlock)
	run, err := checkpoint.OpenRun(ctx, memstore.Intercept(m.objects, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		mu.Lock()
		defer mu.Unlock()
		reads = append(reads, op.Name)
		return do(ctx)
	}), opts)
	if err != nil {
		return nil, err
	}
	snapshot, err := run.Open(ctx, checkpoint.WithID(checkpoint.ID(row.ID)))
	if err == nil {
		err = errors.Join(m.load(ctx, snapshot, 0, 1), snapshot.Close())
	}
	// A move to the archive that is slow to land can undo a rehydration.
	offline := errors.Is(err, checkpoint.ErrArchived) && (simOffline(row) || m.thawed)
	if offline || errors.Is(err, checkpoint.ErrCorrupt) && m.touchesRot(row) {
		for _, b := range row.Borrows {
			for rank := range simMostRanks {
				if b.Ranks.Contains(rank) {
					reads = append(reads, m.cat.Locate(b.Save).Shard(rank))
				}
			}
		}
		return reads, nil
	}
	return reads, err
}

func (m *simStore) checkRemoval(c *simClient, row *catalog.Row) {
	m.count("row: removed")
	newer := 0
	for i := range m.cat.Rows {
		if r := &m.cat.Rows[i]; r.ID.After(row.ID) && simGood(r) {
			newer++
		}
	}
	pinned := slices.ContainsFunc(row.Pins, func(pin catalog.Mark) bool { return pin.Expires.IsZero() || pin.Expires.After(time.Now()) })
	milestone := c.policy.EverySteps > 0 && row.Step%c.policy.EverySteps == 0
	var why string
	switch {
	case pinned:
		why = "pinned"
	case simGood(row) && newer == 0 || len(m.cat.Rows) == 0:
		why = "the newest good checkpoint"
	case c.removes != row.ID && (c.policy.IsZero() || simGood(row) && (milestone || newer < c.policy.Last)):
		why = fmt.Sprintf("to be kept by the policy %q", c.policy)
	default:
		return
	}
	m.failf("%s removed %s, which was %s", c.name, row.ID, why)
}

// touchesRot reports whether a row may have a flipped bit. A copy that the
// store made may have the original's.
func (m *simStore) touchesRot(row *catalog.Row) bool {
	if m == m.mirror {
		return m.rotted.Load()
	}
	return m.rotten[row.ID] || slices.ContainsFunc(row.Borrows, func(b catalog.Borrow) bool { return m.rotten[b.Save] })
}

// rot flips a bit in a shard of the latest checkpoint.
func (m *simStore) rot(rng *simRand) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if row := m.cat.Newest(simGood); row != nil {
		name := m.cat.Locate(row.ID).Shard(rng.IntN(row.World))
		if data, ok := m.objects.Get(name); ok {
			m.count("fault: rot")
			m.tracef("%s rots", name)
			data[rng.IntN(len(data))] ^= 1
			m.objects.Put(name, data)
			m.rotten[row.ID] = true
			m.rotted.Store(true)
		}
	}
}

func (m *simStore) hasRotted() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.rotten) > 0
}

// now returns the catalog, and how many swaps there have been.
func (m *simStore) now() (*catalog.Catalog, int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cat, len(m.latest) - 1
}

// wasLatest reports whether id was the latest at some time since a swap. The
// zero id stands for a run that has never had a checkpoint.
func (m *simStore) wasLatest(id simID, since int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if id == (simID{}) {
		return !slices.ContainsFunc(m.latest[:since+1], func(id simID) bool { return id != simID{} })
	}
	return slices.Contains(m.latest[since:], id)
}

func (m *simStore) hasCommitted(id simID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, ok := m.reads[id]
	return ok
}

func (m *simStore) hasListed(id simID, version int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.versions[id] == version
}

// hasState reports whether a save's state has committed, under any id.
func (m *simStore) hasState(save *simSave) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.states[save.values.content(save.version)]
}

func (m *simStore) hasArchived() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.archived
}

func (m *simStore) lastCommit() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.commits) == 0 {
		return time.Time{}
	}
	return m.commits[len(m.commits)-1]
}

// hasOnlyRejected reports whether every checkpoint was rolled back. An operator gets there by
// removing a rollback's target after it has rotted, and a restore must then fail.
func (m *simStore) hasOnlyRejected() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.cat.Rows) > 0 && m.cat.Newest(func(r *catalog.Row) bool { return !r.Rejected }) == nil
}
