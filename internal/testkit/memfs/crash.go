package memfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// sector is the unit in which a power cut tears a write.
const sector = 512

// SyncDir implements [vfs.FS].
func (m *FS) SyncDir(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, dir, err := m.find("sync", name)
	if err != nil {
		return err
	}
	m.persist(func(c change) bool {
		for at := range c {
			if at.dir == dir {
				return true
			}
		}
		return false
	})
	return nil
}

// persist makes the chosen changes durable, along with the earlier changes to
// the same names, without which they could not have happened.
func (m *FS) persist(chosen func(change) bool) {
	keep := make([]bool, len(m.journal))
	needed := map[slot]bool{}
	for i, c := range slices.Backward(m.journal) {
		keep[i] = chosen(c)
		for at := range c {
			keep[i] = keep[i] || needed[at]
		}
		for at := range c {
			needed[at] = keep[i]
		}
	}
	var rest []change
	for i, c := range m.journal {
		if !keep[i] {
			rest = append(rest, c)
			continue
		}
		for at, n := range c {
			set(at.dir.syncedEntries, at.name, n)
		}
	}
	m.journal = rest
}

// Clone returns what the next process finds after this one is killed: all that
// was written, no more durable than it was, and no file open.
func (m *FS) Clone() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	clones := map[*node]*node{nil: nil}
	var clone func(*node) *node
	clone = func(n *node) *node {
		if c, ok := clones[n]; ok {
			return c
		}
		n.aliased = true
		c := new(*n)
		clones[n] = c
		c.writes = slices.Clone(n.writes)
		c.entries, c.syncedEntries = maps.Clone(n.entries), maps.Clone(n.syncedEntries)
		for _, entries := range []map[string]*node{c.entries, c.syncedEntries} {
			for name, child := range entries {
				entries[name] = clone(child)
			}
		}
		return c
	}

	next := New()
	next.root, next.capacity = clone(m.root), m.capacity
	for _, c := range m.journal {
		cloned := change{}
		for at, n := range c {
			cloned[slot{clone(at.dir), at.name}] = clone(n)
		}
		next.journal = append(next.journal, cloned)
	}
	return next
}

// Crash returns what the disk holds after a power cut: all that was synced, and
// a random share of the rest, or none of it if rng is nil. Writes tear, and a
// rename happens wholly or not at all. m itself goes on unharmed.
func (m *FS) Crash(rng *rand.Rand) *FS {
	survives := func() bool { return false }
	if rng != nil {
		share := rng.Float64()
		survives = func() bool { return rng.Float64() < share }
	}
	next := m.Clone()
	next.persist(func(change) bool { return survives() })
	next.journal = nil
	next.root.crash(survives, map[*node]bool{})
	return next
}

func (n *node) crash(survives func() bool, seen map[*node]bool) {
	if seen[n] {
		return
	}
	seen[n] = true
	n.entries = maps.Clone(n.syncedEntries)
	for _, name := range slices.Sorted(maps.Keys(n.entries)) { // so that a seed repeats
		n.entries[name].crash(survives, seen)
	}
	if len(n.writes) == 0 {
		return
	}
	data := bytes.Clone(n.syncedData)
	for _, w := range n.writes {
		for {
			size := min(int64(len(w.data)), sector-w.off%sector)
			if survives() {
				data = write{w.off, w.data[:size]}.apply(data)
			}
			w.off, w.data = w.off+size, w.data[size:]
			if len(w.data) == 0 {
				break
			}
		}
	}
	n.setSynced(data)
}
