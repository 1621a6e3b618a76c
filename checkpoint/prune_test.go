package checkpoint_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

const day = 24 * time.Hour

func (s *site) prune(policy retention.Policy) checkpoint.PrunePlan {
	s.Helper()
	plan, err := s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &policy})
	s.ok(err)
	return plan
}

func (s *site) storedBytes() (total int64) {
	for _, name := range s.objects(".shard") {
		data, _ := s.store.Get(name)
		total += int64(len(data))
	}
	return total
}

func someWeights() shard.State {
	return shard.State{"frozen.a": shard.Replicated(shard.Mem(make([]float32, modelRows*modelCols)), modelRows, modelCols)}
}

func TestPinsAndTagsProtect(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3, 4, 5)
		run := s.run()
		s.ok(second(run.Pin(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "paper"})),
			second(run.Pin(s.ctx, checkpoint.AtStep(2), checkpoint.Mark{Name: "demo", Expires: time.Now().Add(day)})),
			second(run.Tag(s.ctx, checkpoint.AtStep(3), checkpoint.Mark{Name: "best"})),
			second(run.Tag(s.ctx, checkpoint.AtStep(4), checkpoint.Mark{Name: "best"})))
		for _, which := range []checkpoint.Selector{checkpoint.AtStep(1), checkpoint.Tagged("best"), checkpoint.Latest()} {
			s.is(second(run.Remove(s.ctx, which)), checkpoint.ErrProtected)
		}
		s.prune(retention.Policy{MaxBytes: 1})
		s.wantSteps(1, 2, 4, 5)
		time.Sleep(2 * day)
		s.is(second(run.Unpin(s.ctx, checkpoint.AtStep(1), "typo")), checkpoint.ErrNotFound)
		s.ok(second(run.Untag(s.ctx, "best")), second(run.Remove(s.ctx, checkpoint.AtStep(4))))
		s.prune(retention.Policy{ModifiedWithin: time.Hour})
		s.wantSteps(1, 5)
		s.verify()
	})
}

func TestAnEvaluatorScoresWhatItFollows(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Best = []retention.Best{{Metric: "loss", N: 1, Unscored: 2}}
		run, m := s.run(), s.launch(2)
		ctx, cancel := context.WithCancel(s.ctx)
		var seen []int64
		done := make(chan error)
		go func() {
			var errs []error
			for c, err := range run.Follow(ctx, 0) {
				seen = append(seen, c.Step)
				loss := []float64{math.NaN(), 0.1, math.Inf(1), 0.5, 0.7}[c.Step-1]
				errs = append(errs, err, second(run.SetMetrics(s.ctx, checkpoint.WithID(c.ID), map[string]float64{"loss": loss})))
			}
			done <- errors.Join(errs...)
		}()
		for step := range int64(5) {
			m.commit(step + 1)
			settle()
		}
		cancel()
		if s.ok(<-done); !slices.Equal(seen, []int64{1, 2, 3, 4, 5}) {
			s.Errorf("followed %v", seen)
		}
		s.wantSteps(2, 5)
	})
}

func TestAReaderHoldsAPinOrIsToldThatItIsGone(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		s.history(1, 1, 2, 3)
		pinned, err := s.run().Open(s.ctx, checkpoint.AtStep(1))
		s.ok(err, pinned.Load(s.ctx, someWeights()))
		s.fail(tier.ErrDenied, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpSwap })
		unpinned, err := s.run().Open(s.ctx, checkpoint.AtStep(2))
		s.ok(err, unpinned.Load(s.ctx, someWeights()))
		s.heal()

		time.Sleep(day)
		s.prune(retention.Policy{Last: 1})
		s.ok(pinned.Load(s.ctx, someWeights()), pinned.Close())
		if err := unpinned.Load(s.ctx, someWeights()); !errors.Is(err, checkpoint.ErrGone) || errors.Is(err, checkpoint.ErrCorrupt) {
			s.Errorf("got %v", err)
		}
		s.prune(retention.Policy{Last: 1})
		s.wantSteps(3)
	})
}

func TestLastAccess(t *testing.T) {
	for name, tc := range map[string]struct {
		tracked bool
		want    []int64
	}{"our stamp alone": {false, []int64{1, 4}}, "and the store's": {true, []int64{1, 2, 4}}} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.store.TrackAccess(tc.tracked)
				s.config.Transfer.FullUploads = true
				s.history(2, 1, 2, 3, 4)
				time.Sleep(10 * day)
				snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(1))
				s.ok(err, snapshot.Load(s.ctx, someWeights()), snapshot.Close())
				s.ok(s.open(checkpoint.AtStep(2)).Load(s.ctx, someWeights()))
				s.open(checkpoint.AtStep(3)).Entries() // looking is not reading
				s.prune(retention.Policy{AccessedWithin: 11 * day})

				if plan := s.prune(retention.Policy{AccessedWithin: day}); (plan.Warnings == nil) != tc.tracked {
					s.Errorf("the warnings are %q", plan.Warnings)
				}
				s.wantSteps(tc.want...)
			})
		})
	}
}

func TestNoSaveWaitsForADelete(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 1
		m := s.launch(2)
		s.intercept(func(ctx context.Context, _ int, op memstore.Op, do func(context.Context) error) error {
			if op.Kind == memstore.OpRemove {
				<-ctx.Done()
			}
			return do(ctx)
		})
		m.commit(1, 2, 3, 4)
		m.crash()
		s.wantSteps(4)
	})
}

func TestPruningCarriesOnAndTouchesOnlyItsOwn(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		s.history(2, 1, 2, 3)
		m := s.launch(2).restore(3)
		s.ok(second(s.saveOn(m.jobs[1], 4, checkpoint.SaveOptions{})))
		settle()
		manifest, _ := s.object("1-2/manifest")
		dir := strings.TrimSuffix(manifest, "1-2/manifest")
		foreign := []string{"README", dir + "1-2/notes.txt", dir + "01-2/rank-0.shard", dir + "old/manifest", "saves/other/1-1/manifest"}
		for _, name := range foreign {
			s.store.Put(name, []byte("mine"))
		}

		before := s.store.Names()
		plan, err := s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 1}, DryRun: true})
		if s.ok(err); !slices.Equal(before, s.store.Names()) || plan.Decisions[1].Keep || plan.Freed != 2*plan.Remaining {
			s.Errorf("a dry run planned %+v", plan)
		}
		s.wantSteps(1, 2, 3)

		s.fail(tier.ErrProtected, func(_ int, op memstore.Op) bool {
			return op.Kind == memstore.OpRemove && strings.HasSuffix(op.Name, "1-1/rank-0.shard")
		})
		s.is(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 1}})), tier.ErrProtected)
		if left := s.objects("/1-1/rank"); len(left) != 1 || len(s.objects("/2-1/")) != 1 {
			s.Errorf("left %v", s.store.Names())
		}

		s.heal()
		m.crash()
		s.loseDisks()
		s.launch(1).crash() // abandons the half of step 4
		s.prune(retention.Policy{})
		want := slices.Concat(foreign, s.objects("/1-3/"), containing(s.objects("/3/"), "/seat/"), []string{"catalog"})
		if slices.Sort(want); !slices.Equal(s.store.Names(), want) {
			s.Errorf("left %v, want %v", s.store.Names(), want)
		}
		s.verify()
	})
}

func TestTenThousandCheckpointsTakeAFewRequests(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.ok(second(catalog.Update(s.ctx, s.store, func(c *catalog.Catalog) error {
			for seq := int64(2); seq <= 10_000; seq++ {
				c.Floor = format.ID{Generation: 1, Seq: seq}
				c.Rows = append(c.Rows, catalog.Row{ID: c.Floor, Step: seq, World: 1})
			}
			return nil
		})))
		run := s.run()
		var requests []string
		s.watch(func(op memstore.Op) { requests = append(requests, op.Kind) })
		list, err := run.List(s.ctx)
		plan, pruneErr := run.Prune(s.ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 5}, DryRun: true})
		if s.ok(err, pruneErr); len(list) != 10_000 || len(plan.Decisions) != 10_000 || !slices.Equal(requests, []string{"load", "load"}) {
			s.Errorf("%d checkpoints took %v", len(list), requests)
		}
	})
}

func TestArchiveAndRehydrate(t *testing.T) {
	onSite(t, func(s *site) {
		s.store.SetRehydration(10 * time.Hour)
		s.history(2, 1, 2, 3)
		time.Sleep(40 * day)
		s.prune(retention.Policy{Moves: []retention.Move{{To: retention.Archive, After: 30 * day}}})
		statuses := func() string {
			list := s.list()
			return fmt.Sprintf("%s %s %s", list[0].Status, list[1].Status, list[2].Status)
		}
		if got := statuses(); got != "archived archived ok" {
			s.Fatal(got)
		}
		s.loseDisks()
		s.launch(2).restore(3).close() // what it borrows from step 1 has stayed warm
		s.is(s.open(checkpoint.AtStep(2)).Load(s.ctx, someWeights()), checkpoint.ErrArchived, "cairn rehydrate")
		s.is(second(s.run().Rollback(s.ctx, checkpoint.AtStep(2))), checkpoint.ErrArchived)

		for _, want := range []checkpoint.Status{checkpoint.StatusRehydrating, checkpoint.StatusRehydrating, checkpoint.StatusOK} {
			c, err := s.run().Rehydrate(s.ctx, checkpoint.AtStep(2))
			if s.ok(err); c.Status != want {
				s.Fatalf("it is %s, want %s", c.Status, want)
			}
			time.Sleep(6 * time.Hour)
		}
		s.ok(s.open(checkpoint.AtStep(2)).Load(s.ctx, someWeights()))
	})
}

func TestAnAccountWithoutTiersSaysSo(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.FullUploads = true
		s.history(1, 1, 2)
		time.Sleep(40 * day)
		s.fail(errors.ErrUnsupported, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpClass })
		policy := retention.Policy{Moves: []retention.Move{{To: retention.Archive, Idle: day}}}
		s.is(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &policy})), errors.ErrUnsupported)
		if c := s.list()[0]; c.Status != checkpoint.StatusOK {
			s.Errorf("it is %s", c.Status)
		}
	})
}

func TestUnchangedChunksAreBorrowed(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 2
		s.history(2, 1, 2)
		s.loseDisks()
		m := s.launch(2).restore(2) // across a restart
		m.commit(3, 4)
		m.close()
		first := checkpoint.ID{Generation: 1, Seq: 1}
		for _, c := range s.list() {
			if !slices.Equal(c.Borrows, []checkpoint.ID{first}) || c.StoredBytes > c.Bytes/2 {
				s.Errorf("step %d stores %d of %d bytes and borrows from %v", c.Step, c.StoredBytes, c.Bytes, c.Borrows)
			}
		}
		s.loseDisks()
		s.launch(3).restore(4).close()

		usage, err := s.run().Usage(s.ctx)
		before := s.storedBytes()
		s.ok(err, second(s.run().Remove(s.ctx, checkpoint.AtStep(3))))
		if usage.Total != before || usage.Checkpoints[0].Frees != before-s.storedBytes() {
			s.Errorf("usage was %+v, and the store went from %d to %d bytes", usage, before, s.storedBytes())
		}
		s.verify()
	})
}

func TestAShardThatIsMostlyDeadIsNotBorrowedFrom(t *testing.T) {
	onSite(t, func(s *site) {
		values := make([]int64, 100*testChunk/8)
		change := func(from, to int) checkpoint.Checkpoint {
			for i := from * len(values) / 100; i < to*len(values)/100; i++ {
				values[i] += int64(i+1) << 20
			}
			c, err := s.run().Import(s.ctx, shard.State{"w": shard.Slice(values)}, checkpoint.ImportOptions{})
			s.ok(err)
			return c
		}
		a, b, c, d := change(0, 100), change(0, 30), change(30, 45), change(45, 55)
		if !slices.Equal(c.Borrows, []checkpoint.ID{a.ID, b.ID}) || !slices.Equal(d.Borrows, []checkpoint.ID{b.ID, c.ID}) {
			s.Errorf("they borrow from %v and %v", c.Borrows, d.Borrows)
		}
		s.prune(retention.Policy{Last: 1})
		if left := s.objects("/1-1/"); len(left) > 0 {
			s.Errorf("left %v", left)
		}
		s.verify()
	})
}

func TestADamagedSharedChunkIsNotBorrowedAgain(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		m.commit(1, 2, 3)
		s.flip("1-1/rank-0.shard", 0)
		s.is(second(s.run().Verify(s.ctx, checkpoint.AtStep(3))), checkpoint.ErrCorrupt)
		settle()
		m.commit(4) // step 2 is its base, and is not known to be damaged
		s.ok(second(s.run().Verify(s.ctx, checkpoint.AtStep(4))))
	})
}

func TestACommitNeedsItsBase(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		s.fail(errOutage, func(_ int, op memstore.Op) bool {
			return op.Kind == memstore.OpCreate && strings.HasSuffix(op.Name, "manifest")
		})
		id := m.save(2)
		settle()
		s.flip("1-1/rank-1.shard", 0)
		s.is(second(s.run().Verify(s.ctx)), checkpoint.ErrCorrupt)
		s.heal()
		s.all(m.wait(id), checkpoint.ErrAbandoned)
		m.commit(3)
		s.ok(second(s.run().Verify(s.ctx, checkpoint.Latest())))
	})
}

func TestImportFencesNoJobUnlessForced(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		opts := checkpoint.ImportOptions{Step: 9, Metadata: map[string]string{"format": "pt"}}
		s.is(second(s.run().Import(s.ctx, someWeights(), opts)), checkpoint.ErrBusy)
		m.commit(2)
		opts.Force = true
		s.ok(second(s.run().Import(s.ctx, someWeights(), opts)))
		s.is(second(s.saveOn(m.jobs[0], 3, checkpoint.SaveOptions{})), checkpoint.ErrFenced)
		s.wantSteps(1, 2, 9)
		if got, _ := json.Marshal(s.open(checkpoint.Latest()).Metadata()); string(got) != `{"format":"pt"}` {
			s.Errorf("the metadata is %s", got)
		}
	})
}

func TestACopyStandsAlone(t *testing.T) {
	for name, serverSide := range map[string]bool{"by the service": true, "streamed": false} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(2, 1, 2, 3)
				s.ok(second(s.run().Tag(s.ctx, checkpoint.AtStep(2), checkpoint.Mark{Name: "best"})))
				dst := newSite(s.T)
				store := dst.client(-1)
				if !serverSide {
					store = struct{ tier.Store }{store}
				}
				to, err := checkpoint.OpenRun(s.ctx, store, dst.runOptions())
				s.ok(err)

				dst.fail(errOutage, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, "rank-1.shard") })
				s.is(second(to.CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})), errOutage)
				dst.wantSteps()
				dst.heal()
				copies, err := to.CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})
				if s.ok(err); copies[0].ID.Generation != 1 || copies[0].Borrows != nil {
					s.Errorf("it did not resume, or does not stand alone: %+v", copies)
				}
				for _, want := range []int{2, 0} {
					copies, err = to.CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})
					if s.ok(err); len(copies) != want {
						s.Errorf("copied %d, want %d", len(copies), want)
					}
				}
				s.ok(s.store.Remove(s.ctx, s.store.Names()...))

				dst.wantSteps(1, 2, 3)
				dst.prune(retention.Policy{Last: 1})
				dst.wantSteps(2, 3)
				dst.verify()
				dst.launch(3).restore(3)
			})
		})
	}
}
