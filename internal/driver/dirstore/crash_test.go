package dirstore_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/tier"
)

const (
	name    = "a/b/name"
	missing = "(missing)"
)

// transition is one write, which takes name from old to new.
type transition struct {
	title    string
	old, new string
	get      func(tier.Store, string) (string, error)
	write    func(tier.Store) error
}

func transitions() []transition {
	data := strings.Repeat("several sectors ", 200)
	return []transition{
		{"create", missing, data, read, func(s tier.Store) error { return create(s, name, data) }},
		{"first swap", missing, data, load, func(s tier.Store) error { return update(s, name, data) }},
		{"later swap", "old", data, load, func(s tier.Store) error { return update(s, name, data) }},
		{"remove record", "old", missing, load, func(s tier.Store) error { return s.Remove(context.Background(), name) }},
	}
}

func forEachTransition(t *testing.T, test func(*testing.T, transition)) {
	for _, tr := range transitions() {
		t.Run(tr.title, func(t *testing.T) { test(t, tr) })
	}
}

func (tr transition) before(t *testing.T) *memfs.FS {
	m := memfs.New()
	if tr.old != missing {
		must(t, update(open(m), name, tr.old))
	}
	return m
}

// state returns the state of name, which must be the old or the new.
func (tr transition) state(t *testing.T, m *memfs.FS, when string) string {
	t.Helper()
	got, err := tr.get(open(m), name)
	if errors.Is(err, tier.ErrNotFound) {
		got, err = missing, nil
	}
	if err != nil || got != tr.old && got != tr.new {
		t.Fatalf("%s: found %.40q and %v", when, got, err)
	}
	return got
}

// kills returns what a writer leaves if it is killed before each operation, and
// last what it leaves when it returns.
func (tr transition) kills(t *testing.T, m *memfs.FS) (disks []*memfs.FS) {
	var mu sync.Mutex
	must(t, tr.write(open(memfs.Intercept(m, func(memfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		disks = append(disks, m.Clone())
		return nil
	}))))
	return append(disks, m)
}

func TestPowerLoss(t *testing.T) {
	forEachTransition(t, func(t *testing.T, tr transition) {
		disks := tr.kills(t, tr.before(t))
		for i, disk := range disks {
			for seed := range uint64(30) {
				var rng *rand.Rand
				if seed > 0 {
					rng = rand.New(rand.NewPCG(seed, uint64(i)))
				}
				when, m := fmt.Sprintf("power cut after %d operations, seed %d", i, seed), disk.Crash(rng)
				if tr.state(t, m, when) == tr.new {
					continue
				}
				if i == len(disks)-1 {
					t.Fatalf("%s: a write that had returned is lost", when)
				}
				must(t, tr.write(open(m)))
				if tr.state(t, m.Crash(nil), when) != tr.new {
					t.Fatalf("%s: the next write is lost", when)
				}
			}
		}
	})
}

// A killed writer leaves directories and names that are visible but not durable.
func TestWhatWasSeenSurvivesPowerLoss(t *testing.T) {
	forEachTransition(t, func(t *testing.T, tr transition) {
		if tr.new == missing {
			return // removals may come back
		}
		witnesses := map[string]func(tier.Store) bool{
			"read":    func(s tier.Store) bool { got, _ := tr.get(s, name); return got == tr.new },
			"written": func(s tier.Store) bool { err := tr.write(s); return err == nil || errors.Is(err, tier.ErrExists) },
			"listed":  func(s tier.Store) bool { got, _ := list(s, "a/b"); return got != "" && tr.old == missing },
		}
		for i, disk := range tr.kills(t, tr.before(t)) {
			for how, sees := range witnesses {
				when, m := fmt.Sprintf("%s after %d operations", how, i), disk.Clone()
				if sees(open(m)) && tr.state(t, m.Crash(nil), when) != tr.new {
					t.Fatalf("%s, and then lost", when)
				}
			}
		}
	})
}

func TestAnyOperationMayFail(t *testing.T) {
	forEachTransition(t, func(t *testing.T, tr transition) {
		for failAt := range int64(len(tr.kills(t, tr.before(t)))) {
			m, when := tr.before(t), fmt.Sprintf("operation %d failed", failAt)
			var ops atomic.Int64
			err := tr.write(open(memfs.Intercept(m, func(memfs.Op) error {
				if ops.Add(1) == failAt+1 {
					return syscall.EIO
				}
				return nil
			})))
			if err != nil && !errors.Is(err, syscall.EIO) || m.OpenFiles() > 0 {
				t.Fatalf("%s: the write gives %v, with %d files open", when, err, m.OpenFiles())
			}
			if tr.state(t, m.Crash(nil), when) != tr.new && err == nil {
				t.Fatalf("%s: a write that succeeded is lost", when)
			}
			tr.state(t, m, when)
		}
	})
}

func TestDeadWritersLeaveNothingForGood(t *testing.T) {
	forEachTransition(t, func(t *testing.T, tr transition) {
		for i, m := range tr.kills(t, tr.before(t)) {
			s := open(m)
			if got, err := list(s, "a/b"); err != nil || strings.Contains(got, "tmp") {
				t.Fatalf("killed after %d operations: List gives %q, %v", i, got, err)
			}
			if tr.title == "later swap" {
				if must(t, update(s, name, "next")); strings.Count(fmt.Sprint(m.Files()), ".record/") != 2 {
					t.Fatalf("killed after %d operations: the next swap leaves %q", i, m.Files())
				}
			}
			must(t, s.Remove(t.Context(), name, "a/b", "a"))
			if entries, _ := m.ReadDir(root); len(entries) > 0 {
				t.Fatalf("killed after %d operations: Remove leaves %v, with %q", i, entries, m.Files())
			}
		}
	})
}

func TestAnObjectsNameIsSyncedOnceForEachFileThatHasIt(t *testing.T) {
	m := memfs.New()
	var syncs atomic.Int64
	reader := open(memfs.Intercept(m, func(op memfs.Op) error {
		if op.Kind == memfs.OpSyncDir {
			syncs.Add(1)
		}
		return nil
	}))
	for i, data := range []string{"first", "second"} {
		// The writer dies between giving the name and syncing it.
		var linked atomic.Bool
		dying := open(memfs.Intercept(m, func(op memfs.Op) error {
			if linked.Load() {
				return syscall.EIO
			}
			linked.Store(op.Kind == memfs.OpLink && strings.HasSuffix(op.NewPath, "name"))
			return nil
		}))
		must(t, open(m).Remove(t.Context(), name))
		_ = create(dying, name, data)
		for range 10 {
			_, err := read(reader, name)
			must(t, err)
		}
		if got, err := read(open(m.Crash(nil)), name); got != data || syncs.Load() != int64(i+1) {
			t.Errorf("after %d syncs and a power cut, found %q and %v, want %q", syncs.Load(), got, err, data)
		}
	}
}
