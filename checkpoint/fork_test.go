package checkpoint_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about a fork: a byte-for-byte copy of a store, whose jobs share spools
// with the original's.

// copyTo returns a site with a copy of the store as it is now, on the same nodes.
func (s *site) copyTo(location string) *site {
	fork := newSite(s.T)
	fork.store, fork.disks, fork.config = s.store.Clone(), s.disks, s.config
	fork.store.SetLocation(location)
	return fork
}

// resetFrom puts a copy's objects in place of the store's, under any live job.
func (s *site) resetFrom(backup *site) {
	s.ok(s.store.Remove(s.ctx, s.store.Names()...))
	for _, name := range backup.store.Names() {
		data, _ := backup.store.Get(name)
		s.store.Put(name, data)
	}
}

// dropFromCatalog rewrites the catalog without a field.
func (s *site) dropFromCatalog(field string) {
	s.Helper()
	var stored struct{ Body map[string]json.RawMessage }
	data, _ := s.store.Get("catalog")
	s.ok(json.Unmarshal(data, &stored))
	if stored.Body[field] == nil {
		s.Fatalf("the catalog has no %q: %s", field, data)
	}
	delete(stored.Body, field)
	body, err := json.Marshal(stored.Body)
	s.ok(err)
	s.store.Put("catalog", fmt.Appendf(nil, `{"checksum":"%x","body":%s}`, format.Checksum(body), body))
}

// strand has a new job restore one step, save others to the spools alone, and crash.
func (s *site) strand(world int, from int64, steps ...int64) {
	m := s.launch(world).restore(from)
	s.fail(errOutage, isUpload)
	m.save(steps...)
	m.crash()
	s.heal()
}

func TestForksThatTakeTurnsKeepTheirOwnSaves(t *testing.T) {
	onSite(t, func(a *site) {
		a.history(2, 1)
		b := a.copyTo("fork")
		a.strand(2, 1, 10, 11)
		b.strand(2, 1, 20)
		for step := int64(20); step < 24; step++ { // and so past every id of a's
			m := b.launch(2).restore(step)
			m.commit(step + 1)
			m.close()
		}
		a.launch(2).restore(11)
	})
}

func TestForksThatRunAtOnceKeepTheirOwnSaves(t *testing.T) {
	onSite(t, func(a *site) {
		a.history(2, 1)
		b := a.copyTo("fork")
		ma, mb := a.launch(2).restore(1), b.launch(2).restore(1)
		for step := range int64(5) {
			a.fail(errOutage, isUpload)
			id := ma.save(10 + step)
			mb.commit(20 + step)
			a.heal()
			a.ok(ma.wait(id)...)
		}
		ma.close()
		mb.close()
		a.wantSteps(1, 10, 11, 12, 13, 14)
		b.wantSteps(1, 20, 21, 22, 23, 24)
		a.loseDisks()
		a.launch(2).restore(14)
	})
}

func TestAForkOfACrashedRunLeavesItItsLeftovers(t *testing.T) {
	onSite(t, func(a *site) {
		a.stranded(2, 1, 2)
		m := a.copyTo("fork or moved").launch(2).restore(2)
		m.commit(3, 4)
		m.close()
		a.launch(2).restore(2)
	})
}

func TestACopyOfALiveRunDoesNotGetItsLaterSaves(t *testing.T) {
	for _, location := range []string{"fork", "memory"} { // the second is where the original was
		t.Run(location, func(t *testing.T) {
			onSite(t, func(a *site) {
				live := a.launch(2)
				live.commit(1)
				b := a.copyTo(location)
				live.commit(2)
				live.saveWith(3, checkpoint.SaveOptions{LocalOnly: true})
				live.crash()

				m := b.launch(2).restore(1)
				m.commit(20)
				m.close()
				a.launch(2).restore(3)
			})
		})
	}
}

// The copy is made between a save's uploads and its commit. Its first launch salvages
// that save, which takes it as far as the original went, and then fails.
func TestACopyThatHasCaughtUpDoesNotGetTheOriginalsLaterSaves(t *testing.T) {
	onSite(t, func(a *site) {
		live := a.launch(1)
		live.commit(1)
		a.fail(errOutage, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpSwap })
		id := live.save(2)
		settle()
		b := a.copyTo("fork")
		a.heal()
		a.ok(live.wait(id)...)
		live.saveWith(3, checkpoint.SaveOptions{LocalOnly: true})
		live.crash()

		var swaps atomic.Int32
		const beginAndCommit = 2
		b.fail(tier.ErrDenied, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpSwap && swaps.Add(1) > beginAndCommit })
		b.all(b.tryLaunch(1), tier.ErrDenied)
		b.heal()
		b.wantSteps(1, 2)

		b.launch(1).restore(2)
		a.launch(1).restore(3)
	})
}

func TestARunThatIsResetFromACopyForgetsItsFuture(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		backup := s.copyTo("backup")
		m := s.launch(2).restore(1)
		m.commit(10, 11, 12)
		m.close()
		s.resetFrom(backup)

		s.launch(2).restore(1).crash() // the same generation as the one that is gone
		m = s.launch(2).restore(1)
		m.commit(2)
		m.close()
		if files := containing(s.disks[0].Files(), ".rank-"); len(files) != 1 {
			s.Errorf("the spool holds %v", files)
		}
	})
}

func TestAJobWhoseStoreIsResetUnderItCommitsNothingThere(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		backup := s.copyTo("backup")
		zombie := s.launch(2).restore(1)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 0 && isUpload(rank, op) })
		pending := zombie.save(2)
		settle()
		name, late := s.object("2-1/rank-1.shard")
		s.fail(errOutage, isUpload)
		s.resetFrom(backup)

		s.loseDisks()
		m := s.launch(2).restore(1) // in the zombie's generation, and so with its ids
		s.all(zombie.wait(pending), checkpoint.ErrFenced, "reset")
		s.heal()
		s.store.Put(name, late) // an upload of the zombie's lands after all
		// Rank 0 may refuse the save so soon that this very call reports it.
		if _, err := s.saveOn(m.jobs[0], 2, checkpoint.SaveOptions{}); !errors.Is(err, checkpoint.ErrRefused) {
			s.ok(err)
		}
		s.is(m.jobs[0].Wait(s.ctx, pending), checkpoint.ErrRefused, "another copy")
		s.wantSteps(1)
	})
}

func TestTheSpoolKeepsNoDirectoryOfAnEarlierLaunch(t *testing.T) {
	onSite(t, func(s *site) {
		for step := range int64(4) {
			m := s.launch(2).restore(step)
			m.commit(step + 1)
			m.close()
		}
		entries, err := s.disks[0].ReadDir(testSpool)
		s.ok(err)
		if len(entries) != 1 {
			s.Errorf("the spool has %v", entries)
		}
	})
}

func TestAFullDiskGivesUpAForksCacheAndNotItsSave(t *testing.T) {
	onSite(t, func(a *site) {
		m := a.launch(1)
		m.commit(1)
		m.saveWith(2, checkpoint.SaveOptions{LocalOnly: true})
		m.crash()
		b := a.copyTo("fork")
		b.ok(b.run().Discard(b.ctx, checkpoint.DiscardOptions{Force: true}))
		m = b.launch(1).restore(1)
		a.disks[0].SetCapacity(a.disks[0].Usage() + 100)
		m.commit(20)
		if files := a.disks[0].Files(); slices.ContainsFunc(files, func(f string) bool { return strings.Contains(f, "/1-1.") }) {
			a.Errorf("the spool holds %v", files)
		}
		a.launch(1).restore(2)
	})
}

func TestAFullDiskGivesUpTheSavesOfALaunchThatIsLongForgotten(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		m.saveWith(1, checkpoint.SaveOptions{LocalOnly: true})
		m.crash()
		away := s.disks[0]
		s.loseDisks()
		for range 33 {
			s.launch(1).close()
		}
		s.disks[0] = away
		away.SetCapacity(away.Usage() + 100)
		s.launch(1).commit(2)
	})
}

func TestAForksShardOfTheSameIdIsNoBadCopy(t *testing.T) {
	onSite(t, func(a *site) {
		a.history(1, 1)
		b := a.copyTo("fork")
		b.config.Spool = ""
		a.launch(1).restore(1).commit(10)
		b.launch(1).restore(1).commit(20)

		var log strings.Builder
		b.config.Spool, b.config.Logger = testSpool, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		b.launch(1).restore(20).close()
		if log.Len() > 0 {
			a.Errorf("logged %s", &log)
		}
	})
}
