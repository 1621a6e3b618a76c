package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

func TestAllRanksFallBackTogether(t *testing.T) {
	const victim = "1-2/rank-1.shard"
	for name, damage := range map[string]func(s *site){
		"a chunk":      func(s *site) { s.flip(victim, 300) },
		"the index":    func(s *site) { s.flip(victim, -300) },
		"the footer":   func(s *site) { s.flip(victim, -26) },
		"the manifest": func(s *site) { s.flip("1-2/manifest", 40) },
		"cut short":    func(s *site) { name, data := s.object(victim); s.store.Put(name, data[:len(data)-1]) },
		"missing":      func(s *site) { s.ok(s.store.Remove(s.ctx, s.objects(victim)...)) },
		"another's": func(s *site) {
			name, _ := s.object(victim)
			_, data := s.object("1-2/rank-2.shard")
			s.store.Put(name, data)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Transfer.FullUploads = true
				s.history(3, 1, 2)
				s.loseDisks()
				damage(s)
				verdicts, err := s.run(func(o *checkpoint.RunOptions) { o.ReadOnly = true }).Verify(s.ctx)
				s.is(err, checkpoint.ErrCorrupt, "step 2")
				if verdicts[0].Problems != nil || len(verdicts[1].Problems) != 1 || !strings.Contains(verdicts[1].Problems[0], "1-2/") {
					s.Errorf("the verdicts are %+v", verdicts)
				}

				var log bytes.Buffer
				s.config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
				s.config.Keep.Last = 2
				m := s.launch(3)
				from, errs := m.tryRestore()
				s.ok(errs...)
				for _, r := range from {
					if r.Step != 1 || len(r.Skipped) != 1 || !strings.Contains(r.Skipped[0].Damage, "1-2/") {
						s.Errorf("restored %+v", r)
					}
				}
				if n := strings.Count(log.String(), "falling back"); n != 3 {
					s.Errorf("logged %q", log.String())
				}
				m.commit(3)
				s.wantSteps(1, 3) // the damaged one took no place in the last two
			})
		})
	}
}

func TestEveryBitOfAStoredCheckpointIsChecked(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.Compression = checkpoint.CompressOn
		job, note := s.launch(1).jobs[0], strings.Repeat("compressible ", 20)
		weights := slices.Repeat([]float32{1, 2.5, -3, 0.1}, 80)
		want, wantNote := slices.Clone(weights), note
		state := shard.State{"w": shard.Slice(weights), "note": shard.JSON(&note)}
		s.ok(second(job.Save(s.ctx, 1, state)), job.Close())
		run := s.run(func(o *checkpoint.RunOptions) { o.ReadOnly = true })
		for _, object := range []string{".shard", "manifest"} {
			_, data := s.object(object)
			for at := range data {
				s.flip(object, at)
				clear(weights)
				note = ""
				snapshot, err := run.Open(s.ctx, checkpoint.Latest())
				if err == nil {
					err = snapshot.Load(s.ctx, state)
				}
				// A bit that the codec ignores is harmless.
				if !errors.Is(err, checkpoint.ErrCorrupt) && (err != nil || !slices.Equal(weights, want) || note != wantNote) {
					s.Fatalf("byte %d of %s: %v", at, object, err)
				}
				s.flip(object, at)
			}
		}
	})
}

func TestWhenAllAreDamagedItIsNeverAFreshRun(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		s.loseDisks()
		s.flip("1-1/rank-0.shard", 0) // which step 2 borrows
		for range 2 {
			_, errs := s.launch(2).tryRestore()
			s.all(errs, checkpoint.ErrCorrupt, "rank-0.shard")
		}
		s.flip("1-1/rank-0.shard", 0)
		s.verify() // mended, so the marks go
		s.launch(2).restore(2)
	})
}

func TestABadSpoolIsACacheMiss(t *testing.T) {
	for name, at := range map[string]int{"chunk": 300, "index": -300, "footer": -1} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(2, 1, 2)
				s.flipSpool(1, "1-2", at)
				m := s.launch(2).restore(2)
				if good, bad := m.jobs[0].Stats().DownloadedBytes, m.jobs[1].Stats().DownloadedBytes; good != 0 || bad == 0 {
					s.Errorf("the ranks downloaded %d and %d bytes", good, bad)
				}
			})
		})
	}
}

func TestAMismatchNeverFallsBack(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		errs := s.launch(2).each(func(job *checkpoint.Job) error {
			_, state := model(job, 0)
			if job.Rank() == 1 {
				state["absent"] = shard.Slice([]float32{0})
			}
			_, _, err := job.Restore(s.ctx, state)
			return err
		})
		s.is(errs[0], checkpoint.ErrPeer, "rank 1", "absent")
		s.is(errs[1], shard.ErrMismatch)
		if status := s.list()[1].Status; status != checkpoint.StatusOK {
			s.Errorf("the checkpoint is %s", status)
		}
	})
}

func TestDamageCountsEvenIfTheLoaderSwallowsIt(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.loseDisks()
		s.flip("1-2/rank-0.shard", 0)
		job := s.launch(1).jobs[0]
		from, _, err := job.RestoreFunc(s.ctx, func(ctx context.Context, snapshot *checkpoint.Snapshot) error {
			_, state := model(job, 0)
			_ = snapshot.Load(ctx, state)
			return nil
		})
		if err != nil || from.Step != 1 {
			s.Errorf("restored step %d: %v", from.Step, err)
		}
	})
}

func TestARankThatDiesInARestoreIsNamed(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(3, 1)
		m := s.launch(3)
		m.jobs = m.jobs[:2]
		_, errs := m.tryRestore()
		s.all(errs, checkpoint.ErrTimeout, "rank 2")
	})
}

func TestABrokenTransferIsNotCorruption(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.loseDisks()
		m := s.launch(1)
		s.fail(io.ErrUnexpectedEOF, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, ".shard") })
		_, errs := m.tryRestore()
		_, err := s.run().Verify(s.ctx)
		s.all(append(errs, err), io.ErrUnexpectedEOF)
		s.heal()
		m.restore(2)
	})
}

func TestALostCatalogStopsJoinUntilItIsRepaired(t *testing.T) {
	for name, lose := range map[string]func(s *site, old []byte){
		"deleted": func(s *site, _ []byte) { s.ok(s.store.Remove(s.ctx, "catalog")) },
		"flipped": func(s *site, _ []byte) { s.flip("catalog", 200) },
		"emptied": func(s *site, _ []byte) { s.store.Put("catalog", nil) },
		"stale":   func(s *site, old []byte) { s.store.Put("catalog", old) },
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(2, 1)
				old, _ := s.store.Get("catalog")
				m := s.launch(2).restore(1)
				m.commit(2, 3)
				m.close()
				s.flip("2-2/rank-1.shard", 0)
				lose(s, old)

				s.watch(func(op memstore.Op) {
					if op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap || op.Kind == memstore.OpRemove {
						s.Errorf("%s %s", op.Kind, op.Name)
					}
				})
				s.is(second(s.join(0, 1)), checkpoint.ErrLostCatalog, "cairn repair")
				s.heal()

				list, repaired, err := checkpoint.Repair(s.ctx, s.store, s.runOptions())
				s.ok(err)
				if !repaired || len(list) != 3 || list[1].Status != checkpoint.StatusOK || list[2].Status != checkpoint.StatusDamaged || len(list[0].Pins) != 1 {
					s.Fatalf("repaired to %+v", list)
				}
				if _, again, err := checkpoint.Repair(s.ctx, s.store, s.runOptions()); again || err != nil {
					s.Errorf("repaired a sound catalog: %v", err)
				}
				if id := s.launch(2).restore(2).commit(3); id.Generation <= 3 {
					s.Errorf("the next save is %s", id)
				}
			})
		})
	}
}
