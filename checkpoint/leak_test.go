package checkpoint_test

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/azurite"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

// roundTrip takes tensors of several blocks through real files, at the real
// chunk size, to a store and back.
func roundTrip(t *testing.T, location string) {
	s := newSite(t)
	store, err := open.URL(s.ctx, location)
	s.ok(err)
	const rows, cols = 7, 400_001 // nothing lands on a page boundary
	want := make([]float32, rows*cols)
	for i := range want {
		want[i] = 1 / float32(i+1)
	}
	spool := filepath.Join(t.TempDir(), "spool")
	for launch, world := range []int{2, 2, 3} {
		m := s.launch(world, func(c *checkpoint.Config) {
			c.Store, c.Spool, c.Transfer = store, spool, checkpoint.Transfer{}
			c.SetSeams(nil, 0, 0)
		})
		s.ok(m.each(func(job *checkpoint.Job) error {
			first, end := job.Rank()*rows/world, (job.Rank()+1)*rows/world
			mine := make([]float32, (end-first)*cols)
			state := shard.State{"w": shard.Rows(shard.Mem(mine), first, rows, cols)}
			_, found, err := job.Restore(s.ctx, state)
			if err != nil || found != (launch > 0) || found && !slices.Equal(mine, want[first*cols:end*cols]) {
				t.Errorf("launch %d: found %t, or the wrong bytes: %v", launch, found, err)
			}
			copy(mine, want[first*cols:])
			return second(job.Save(s.ctx, int64(launch), state))
		})...)
		m.close()
		if launch == 1 {
			files, _ := filepath.Glob(filepath.Join(spool, "*", "*"))
			if info, err := os.Stat(files[0]); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
				t.Errorf("%s is not private: %v", files[0], err)
			}
			s.ok(os.RemoveAll(spool))
		}
	}
	s.ok(store.Close())
}

func TestCloseLeavesNoGoroutineOrDescriptor(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // finalizers would close what leaked
	descriptors := func() int {
		entries, _ := os.ReadDir("/proc/self/fd") // none, where there is no such directory
		return len(entries)
	}
	before, running := descriptors(), goleak.IgnoreCurrent()
	roundTrip(t, t.TempDir())
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors were open before, and %d are now", before, after)
	}

	server, err := blobfake.Start(blobfake.Options{Hierarchical: true})
	if err != nil {
		t.Fatal(err)
	}
	roundTrip(t, server.URL("run"))
	server.Close()
	goleak.VerifyNone(t, running)
}

func TestOnAzurite(t *testing.T) { roundTrip(t, azurite.Start(t).URL(t)) }
