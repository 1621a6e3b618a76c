package checkpoint_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

func onDisk(fsys vfs.FS) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		c.Store = dirstore.New(fsys, "/store")
		c.SetSeams(fsys, 4*testChunk, 4*testBlock)
	}
}

// The spool and a directory store share a disk, whose power is cut before every
// operation of the saves, their commits and the pruning after them.
func TestPowerLossLeavesTheOldCheckpointOrTheNew(t *testing.T) {
	type powerCut struct {
		disk                     *memfs.FS
		committed, synced, begun int64
	}
	var cuts []powerCut
	synctest.Test(t, func(t *testing.T) {
		s, disk, rng := newSite(t), memfs.New(), rand.New(rand.NewPCG(1, 1))
		var mu sync.Mutex
		var now powerCut
		note := func(step *int64) {
			mu.Lock()
			defer mu.Unlock()
			*step++
		}
		s.config.Keep.Last = 1
		m := s.launch(1, onDisk(memfs.Intercept(disk, func(op memfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			// A read changes nothing, so the cut before the next write stands for it.
			if op.Kind != memfs.OpRead && op.Kind != memfs.OpReadDir && op.Kind != memfs.OpClose {
				for _, luck := range []*rand.Rand{nil, rng} {
					now.disk = disk.Crash(luck)
					cuts = append(cuts, now)
				}
			}
			return nil
		})))
		for step := int64(1); step <= 3; step++ { // the third recycles the first's file
			note(&now.begun)
			id := m.save(step)
			note(&now.synced)
			s.ok(m.wait(id)...)
			note(&now.committed)
			synctest.Wait()
		}
		m.close()
	})

	outcomes := map[int64]int{}
	for i, cut := range cuts {
		synctest.Test(t, func(t *testing.T) {
			s, least := newSite(t), cut.synced
			if i%4 >= 2 {
				s.config.Spool, least = "/another", cut.committed
			}
			m := s.launch(1, onDisk(cut.disk))
			from, errs := m.tryRestore()
			if s.ok(errs...); from[0].Step < least || from[0].Step > cut.begun || from[0].Skipped != nil {
				t.Fatalf("cut %d restored %+v, want a step from %d to %d", i, from[0], least, cut.begun)
			}
			outcomes[from[0].Step]++
		})
	}
	if t.Logf("%d power cuts restored these steps: %v", len(cuts), outcomes); len(outcomes) != 4 {
		t.Error("the cuts missed a step")
	}
}
