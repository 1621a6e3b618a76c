package checkpoint_test

import (
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/retention"
)

// These tests are about a directory store whose disk is full.

const reservePath = "/store/catalog.record/reserve"

// storeDisk is a disk with a directory store that has the steps 1, 2 and 3.
type storeDisk struct {
	*site
	*memfs.FS
}

func newStoreDisk(s *site, end func(team)) storeDisk {
	d := storeDisk{s, memfs.New()}
	m := s.launch(1, d.use)
	m.commit(1, 2, 3)
	end(m)
	return d
}

func (d storeDisk) use(c *checkpoint.Config) { c.Store = dirstore.New(d.FS, "/store") }

// fill leaves the disk with no free byte.
func (d storeDisk) fill() { d.SetCapacity(d.Usage()) }

func (d storeDisk) openRun() *checkpoint.Run {
	d.Helper()
	run, err := checkpoint.OpenRun(d.ctx, dirstore.New(d.FS, "/store"), d.runOptions())
	d.ok(err)
	return run
}

func (d storeDisk) keepLast() error {
	return second(d.openRun().Prune(d.ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 1}}))
}

// pathIn returns the path of a file of a save of the first generation.
func (d storeDisk) pathIn(seq int64, file string) string {
	d.Helper()
	cat, err := catalog.Load(d.ctx, dirstore.New(d.FS, "/store"))
	d.ok(err)
	return "/store/" + cat.Locate(format.ID{Generation: 1, Seq: seq}).Path(file)
}

func (d storeDisk) wantSound(count int) {
	d.Helper()
	verdicts, err := d.openRun().Verify(d.ctx)
	d.ok(err)
	if len(verdicts) != count {
		d.Fatalf("%d checkpoints are left, want %d", len(verdicts), count)
	}
}

func TestFullStoreCanBeJoinedAndPruned(t *testing.T) {
	onSite(t, func(s *site) {
		d := newStoreDisk(s, team.crash)
		d.fill()
		s.launch(4, d.use).restore(3).crash()
		settle()
		d.fill()
		s.ok(second(d.openRun().Remove(s.ctx, checkpoint.AtStep(1))))
		d.fill()
		s.ok(d.keepLast())
		d.wantSound(1)
	})
}

func TestFullStoreWithoutAReserveGivesUpWhatIsNotNeeded(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(team)
		path func(storeDisk) string
	}{
		"garbage":        {team.crash, func(d storeDisk) string { return d.pathIn(0, "rank-0.shard") }},
		"partial upload": {team.crash, func(d storeDisk) string { return d.pathIn(4, ".tmp-X") }},
		"closed launch":  {team.close, func(d storeDisk) string { return containing(d.Files(), "/group/")[0] }},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				d := newStoreDisk(s, test.end)
				s.ok(d.Remove(reservePath), d.WriteFile(test.path(d), make([]byte, 4096)))
				d.fill()
				s.ok(d.keepLast())
				d.wantSound(1)
			})
		})
	}
}

func TestFullStoreLosesNothingThatIsNeeded(t *testing.T) {
	onSite(t, func(s *site) {
		d := newStoreDisk(s, team.crash)
		s.ok(d.Remove(reservePath), d.WriteFile(d.pathIn(4, "rank-0.shard"), make([]byte, 4096)))
		d.fill()
		before := d.Files()
		s.is(d.keepLast(), checkpoint.ErrNoSpace, "KiB", "symbolic link")
		s.is(second(d.openRun().Remove(s.ctx, checkpoint.AtStep(1))), checkpoint.ErrNoSpace, "cairn rm")
		if after := d.Files(); !slices.Equal(before, after) {
			s.Fatalf("the files were %q, and are %q", before, after)
		}
	})
}
