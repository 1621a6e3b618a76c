package checkpoint_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about committing, or discarding, the saves that the last job left in the
// spools.

// stranded leaves a crashed job whose steps after the first are only in the spools.
func (s *site) stranded(world int, steps ...int64) {
	m := s.launch(world)
	m.commit(steps[0])
	s.fail(errOutage, isUpload)
	m.save(steps[1:]...)
	m.crash()
	s.heal()
}

func TestSalvage(t *testing.T) {
	for name, tc := range map[string]struct {
		world int
		after func(s *site)
		want  int64
	}{
		"disks intact":          {3, func(*site) {}, 3},
		"ranks moved":           {3, func(s *site) { slices.Reverse(s.disks[:3]) }, 3},
		"a larger world":        {5, func(*site) {}, 3},
		"a node left out":       {2, func(*site) {}, 1},
		"power cut":             {3, func(s *site) { s.disks[1] = s.disks[1].Crash(nil) }, 3},
		"newest has rotted":     {3, func(s *site) { s.flipSpool(2, "1-3", 10) }, 2},
		"its footer has, too":   {3, func(s *site) { s.flipSpool(2, "1-3", -10) }, 2},
		"one of two copies has": {3, func(s *site) { s.copySpooled(0, 1, "1-3"); s.flipSpool(0, "1-3", 10) }, 3},
		"the other has":         {3, func(s *site) { s.copySpooled(1, 0, "1-3"); s.flipSpool(1, "1-3", 10) }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Transfer.FullUploads = true
				s.stranded(3, 1, 2, 3)
				tc.after(s)
				m := s.launch(tc.world).restore(tc.want)
				if stats := m.jobs[1].Stats(); stats.Unsalvaged != 3-tc.want || tc.want < 3 && !strings.Contains(stats.LastLoss, "1-3") {
					s.Errorf("the stats are %+v", stats)
				}
				m.commit(4)
				m.close()
				s.verify()
				if old := containing(s.disks[0].Files(), "/1-"); len(old) > 0 {
					s.Errorf("the spool still holds %v", old)
				}
			})
		})
	}
}

func TestSalvageGoesByTheWorldSizeInTheShards(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(3)
		m.commit(1)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 2 && isUpload(rank, op) })
		m.save(2)
		settle()
		m.crash()
		s.heal()
		s.launch(2).restore(1) // two shards are stored, and two ranks have come
	})
}

func TestSalvageKeepsMilestonesAndLocalOnlySaves(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.EverySteps, s.config.Keep.Last = 10, 5
		m := s.launch(2)
		s.fail(errOutage, isUpload)
		m.save(10)
		for step := int64(11); step < 19; step++ {
			m.saveWith(step, checkpoint.SaveOptions{LocalOnly: true})
		}
		s.ok(second(s.saveOn(m.jobs[0], 19, checkpoint.SaveOptions{LocalOnly: true})))
		m.crash()
		s.heal()
		s.launch(2).restore(18)
		s.wantSteps(10, 18)
	})
}

func TestDrainCommitsOnceEveryNodeHasRunIt(t *testing.T) {
	onSite(t, func(s *site) {
		s.stranded(2, 1, 2, 3)
		drain := func(node int) checkpoint.Drained {
			result, err := s.drain(s.disks[node])
			s.ok(err)
			return result
		}
		if got := drain(0); got.Committed != nil || len(got.Waiting) != 2 || !strings.Contains(got.Waiting[0], "rank 1") {
			s.Errorf("the first node: %+v", got)
		}
		if got := drain(1); len(got.Committed) != 1 || got.Waiting != nil {
			s.Errorf("the second node: %+v", got)
		}
		s.loseDisks()
		s.launch(2).restore(3)
	})
}

func TestDrainFindsTheSpoolFromOneOfItsFolders(t *testing.T) {
	onSite(t, func(s *site) {
		s.stranded(1, 1, 2)
		folder := filepath.Dir(s.spooled(0, "1-2"))
		s.ok(second(s.run(func(o *checkpoint.RunOptions) { o.Spool = folder }).Drain(s.ctx)))
		s.wantSteps(1, 2)
	})
}

// copySpooled copies the shard of a save from one node's spool to another's.
func (s *site) copySpooled(from, to int, id string) {
	name := s.spooled(from, id)
	data, err := s.disks[from].ReadFile(name)
	s.ok(err, s.disks[to].WriteFile(name, data))
}

func TestSalvageOutlastsABriefFault(t *testing.T) {
	for name, cause := range map[string]error{"denied": tier.ErrDenied, "full": tier.ErrNoSpace, "busy": errOutage} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.stranded(2, 1, 2)
				var began atomic.Pointer[time.Time]
				s.fail(cause, func(rank int, op memstore.Op) bool {
					if isUpload(rank, op) {
						began.CompareAndSwap(nil, new(time.Now()))
					}
					return began.Load() != nil && time.Since(*began.Load()) < 20*time.Second
				})
				s.launch(2).restore(2)
			})
		})
	}
}

func TestJoinFailsAndKeepsASaveThatItCannotUpload(t *testing.T) {
	uploadsOfRank1 := func(rank int, op memstore.Op) bool { return rank == 1 && isUpload(rank, op) }
	manifests := func(_ int, op memstore.Op) bool {
		return op.Kind == memstore.OpCreate && strings.HasSuffix(op.Name, "manifest")
	}
	for name, tc := range map[string]struct {
		cause  error
		store  func(int, memstore.Op) bool
		disk   func(memfs.Op) bool
		within time.Duration
	}{
		"denied":           {cause: tier.ErrDenied, store: uploadsOfRank1, within: 2 * time.Minute},
		"full store":       {cause: tier.ErrNoSpace, store: manifests, within: 2 * time.Minute},
		"uploads time out": {cause: errOutage, store: uploadsOfRank1, within: 16 * time.Minute},
		"no descriptors":   {cause: syscall.EMFILE, disk: opensShard, within: 2 * time.Minute},
		"unreadable spool": {cause: fs.ErrPermission, disk: func(op memfs.Op) bool { return op.Kind == memfs.OpReadDir }, within: 10 * time.Second},
	} {
		for way, want := range map[string]int64{"mended": 3, "discarded": 1} {
			t.Run(name+"/"+way, func(t *testing.T) {
				onSite(t, func(s *site) {
					s.stranded(2, 1, 2, 3)
					hinder := func(*checkpoint.Config) {}
					if tc.disk != nil {
						hinder = s.failDisk(1, tc.cause, tc.disk)
					} else {
						s.fail(tc.cause, tc.store)
					}
					for range 2 {
						start := time.Now()
						errs := s.tryLaunch(2, hinder)
						s.all(errs, checkpoint.ErrSalvage, "cairn discard")
						if took := time.Since(start); took > tc.within || !strings.Contains(errors.Join(errs...).Error(), tc.cause.Error()) {
							s.Errorf("after %s: %v", took, errs)
						}
					}
					if status, err := s.run().Status(s.ctx); err != nil || !strings.Contains(status.Ranks[1].Error, tc.cause.Error()) {
						s.Errorf("the status is %+v, %v", status, err)
					}
					s.prune(s.config.Keep)
					if way == "discarded" {
						s.ok(s.run().Discard(s.ctx, checkpoint.DiscardOptions{}))
						s.launch(2, hinder).restore(want)
						return
					}
					s.heal()
					s.launch(2).restore(want)
				})
			})
		}
	}
}

func TestDiscardStopsALiveJobOnlyByForce(t *testing.T) {
	onSite(t, func(s *site) {
		s.is(s.run().Discard(s.ctx, checkpoint.DiscardOptions{}), checkpoint.ErrNotFound)
		m := s.launch(1)
		s.is(s.run().Discard(s.ctx, checkpoint.DiscardOptions{}), checkpoint.ErrBusy, "--force")
		m.commit(1)
		m.saveWith(2, checkpoint.SaveOptions{LocalOnly: true})
		s.ok(s.run().Discard(s.ctx, checkpoint.DiscardOptions{Force: true}))
		s.is(m.jobs[0].Close(), checkpoint.ErrFenced)
		s.launch(1).restore(1)
	})
}

// The first release's readers rewrite the catalog without the fields that it lacks.
func TestAReaderOfTheFirstReleaseCostsNoSave(t *testing.T) {
	t.Run("while forming", func(t *testing.T) {
		onSite(t, func(s *site) {
			s.stranded(2, 1, 2)
			s.fail(tier.ErrDenied, isUpload)
			s.all(s.tryLaunch(2), checkpoint.ErrSalvage)
			s.heal()
			s.dropFromCatalog("ancestors")
			s.launch(2).restore(2)
		})
	})
	t.Run("while salvaging in the background", func(t *testing.T) {
		onFastSite(t, func(s *site) {
			s.crashWith(2, 1)
			m := s.launch(2)
			m.resume(1)
			m.saveWith(2, checkpoint.SaveOptions{Pin: "keep"})
			s.dropFromCatalog("ancestors")
			s.dropFromCatalog("skip")
			settle()
			m.crash()
			m = s.launch(2)
			m.resume(2)
			s.heal()
			m.close()
			s.wantSteps(2)
		})
	})
	t.Run("after a skip", func(t *testing.T) {
		onSite(t, func(s *site) {
			m := s.launch(3)
			m.saveWith(1, checkpoint.SaveOptions{LocalOnly: true})
			s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 2 && op.Kind == memstore.OpLoad })
			s.is(m.jobs[1].Wait(s.ctx, m.failOn(1, 2)), checkpoint.ErrAbandoned)
			settle()
			s.dropFromCatalog("skip")
			s.heal()
			m.commit(3)
		})
	})
}

func TestDrainGoesByTheIdsThatAreInTheStore(t *testing.T) {
	onSite(t, func(s *site) {
		m := versioned{s.launch(2), versionKinds["binary"]}
		s.fail(errOutage, everything)
		m.saveAll(7, 1, "", 1)
		m.saveAll(7, 2, "")
		m.saveAll(8, 3, "")
		m.crash()
		s.heal()
		for _, disk := range s.disks[:2] {
			s.ok(second(s.drain(disk)))
		}
		m.wantVersions(3)
	})
}

func TestAJobOnAnotherSpoolSaysWhatItMayHaveLost(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		m := s.launch(2, func(c *checkpoint.Config) { c.Spool = "/after-a-clean-close" }).restore(1)
		if loss := m.jobs[1].Stats().LastLoss; loss != "" {
			s.Errorf("after a clean close: %s", loss)
		}
		m.saveWith(2, checkpoint.SaveOptions{LocalOnly: true})
		m.crash()
		if loss := s.launch(2).restore(1).jobs[1].Stats().LastLoss; !strings.Contains(loss, "Spool") {
			s.Errorf("after a crash: %q", loss)
		}
	})
}

func TestDiscardSparesAJobThatIsSalvaging(t *testing.T) {
	onSite(t, func(s *site) {
		s.crashWith(2, 1)
		discarded := make(chan error, 1)
		run := s.run()
		time.AfterFunc(time.Minute, func() {
			discarded <- run.Discard(s.ctx, checkpoint.DiscardOptions{})
			s.heal()
		})
		s.launch(2).restore(1)
		s.is(<-discarded, checkpoint.ErrBusy, "alive")
	})
}
