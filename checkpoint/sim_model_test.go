package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/memstore"
)

type simID = format.ID

// simStore is a store, and the model of what may happen to it. It reads the
// catalog's fields and uses none of its rules.
//
// A checkpoint is loaded in full as it commits. After that it stays restorable
// if no object changes and none that the load read is deleted.
type simStore struct {
	*sim
	objects *memstore.Store

	mu         sync.Mutex // makes a write and its check one step
	cat        *catalog.Catalog
	reads      map[simID][]string // by every checkpoint that was ever listed
	latest     []simID            // after each swap
	commits    []time.Time
	rolledBack int64 // the generation that the last rollback began
	rotten     map[simID]bool
}

func newSimStore(s *sim) *simStore {
	return &simStore{sim: s, objects: memstore.New(), cat: &catalog.Catalog{}, reads: map[simID][]string{}, latest: []simID{{}}, rotten: map[simID]bool{}}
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
	case op.Kind == memstore.OpSwap:
		m.checkSwap(c)
	case op.Kind == memstore.OpRemove && existed && !m.isGarbage(op.Name):
		m.failf("%s deleted %s, which is still needed", c.name, op.Name)
	case op.Kind == memstore.OpCreate && existed:
		if now, _ := m.objects.Get(op.Name); !slices.Equal(now, old) {
			m.failf("%s changed the stored object %s", c.name, op.Name)
		}
	}
	return nil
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
	return !id.After(m.cat.Floor) && !slices.ContainsFunc(m.cat.Rows, func(row catalog.Row) bool {
		return row.ID == id || slices.Contains(m.reads[row.ID], name)
	})
}

func simGood(row *catalog.Row) bool { return row.Damage == "" && !row.Rejected }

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
	if before.Floor.After(after.Floor) || before.Generation > after.Generation {
		m.failf("%s lowered the floor from %s to %s, or the generation from %d to %d", c.name, before.Floor, after.Floor, before.Generation, after.Generation)
	}
	if c.launch != nil && after.Generation > before.Generation {
		c.launch.generation.Store(after.Generation)
	}
	if c.launch != nil && after.Floor != before.Floor && c.launch.generation.Load() != after.Generation {
		m.failf("%s of the fenced generation %d settled %s in generation %d", c.name, c.launch.generation.Load(), after.Floor, after.Generation)
	}
	if c.rollsBack != (simID{}) {
		if m.rolledBack = after.Generation; simNewestGood(after) != c.rollsBack || after.Generation == before.Generation {
			m.failf("a rollback to %s left %s as the latest, in generation %d", c.rollsBack, simNewestGood(after), after.Generation)
		}
	}
	for i := range after.Rows {
		row := &after.Rows[i]
		switch was := before.Row(row.ID); {
		case was == nil:
			m.checkCommit(c, before, row)
		case was.Rejected != row.Rejected:
			if m.count("row: rejected"); was.Rejected || c.rollsBack == (simID{}) {
				m.failf("%s changed whether %s is rolled back", c.name, row.ID)
			}
		case was.Damage == "" && row.Damage != "":
			if m.count("row: damaged"); !m.touchesRot(row) {
				m.failf("%s marked the sound checkpoint %s as damaged: %s", c.name, row.ID, row.Damage)
			}
		}
	}
	for i := range before.Rows {
		if row := &before.Rows[i]; after.Row(row.ID) == nil {
			m.checkRemoval(c, row)
		}
	}
}

func (m *simStore) checkCommit(c *simClient, before *catalog.Catalog, row *catalog.Row) {
	if _, again := m.reads[row.ID]; again || !row.ID.After(before.Floor) || row.ID.Generation < m.rolledBack {
		m.failf("%s committed %s, which was settled or rolled back: the floor was %s", c.name, row.ID, before.Floor)
	}
	m.commits = append(m.commits, time.Now())
	save := m.save(int(row.Metrics["version"]))
	if save.step != row.Step || save.world != row.World {
		m.failf("%s is listed as step %d of %d ranks, and was saved as step %d of %d", row.ID, row.Step, row.World, save.step, save.world)
	}
	if m == m.main && (save.launch.generation.Load() != row.ID.Generation || save.opts.Pin != "" && !row.Pins.Has(save.opts.Pin) || simNewestGood(m.cat) != row.ID) {
		m.failf("%s has the wrong generation, lacks its pin or is not the latest", row.ID)
	}
	if base, ok := m.badBase(before, row.ID, row.World); ok {
		m.failf("%s committed, and its base %s was not listed as good", row.ID, base)
	}
	var err error
	if m.reads[row.ID], err = m.restore(row); err != nil {
		m.failf("%s committed and does not restore: %v", row.ID, err)
	}
	for event, happened := range map[string]bool{
		"commit": true, "commit: borrows": len(row.Borrows) > 0, "commit: local-only": save.opts.LocalOnly,
		"commit: salvaged": c.launch != nil && c.launch != save.launch, "commit: drained": c.launch == nil && m == m.main,
	} {
		if happened {
			m.count(event)
		}
	}
}

// badBase returns a checkpoint that a stored shard of a save borrowed from, and
// that a catalog does not list as good.
func (m *simStore) badBase(cat *catalog.Catalog, id simID, world int) (simID, bool) {
	for rank := range world {
		data, _ := m.objects.Get(cat.Save(id).Shard(rank))
		r, err := format.OpenStored(context.Background(), m.objects, cat.Save(id), rank, int64(len(data)))
		if err != nil {
			continue
		}
		if info, err := r.Info(); err == nil && len(info.Sources) > 0 {
			if base := cat.Row(info.Base); base == nil || !simGood(base) {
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
	if errors.Is(err, checkpoint.ErrCorrupt) && m.touchesRot(row) {
		for _, b := range row.Borrows {
			for rank := range simMostRanks {
				if b.Ranks.Contains(rank) {
					reads = append(reads, m.cat.Save(b.Save).Shard(rank))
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
	if m != m.main {
		return m.mayRot
	}
	return m.rotten[row.ID] || slices.ContainsFunc(row.Borrows, func(b catalog.Borrow) bool { return m.rotten[b.Save] })
}

// rot flips a bit in a shard of the latest checkpoint.
func (m *simStore) rot(rng *simRand) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if row := m.cat.Newest(simGood); row != nil {
		name := m.cat.Save(row.ID).Shard(rng.IntN(row.World))
		if data, ok := m.objects.Get(name); ok {
			m.count("fault: rot")
			m.tracef("%s rots", name)
			data[rng.IntN(len(data))] ^= 1
			m.objects.Put(name, data)
			m.rotten[row.ID] = true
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
