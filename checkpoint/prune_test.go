package checkpoint_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about deleting checkpoints, by a policy or one at a time.

func (s *site) storedBytes() (total int64) {
	for _, name := range s.objects(".shard") {
		data, _ := s.store.Get(name)
		total += int64(len(data))
	}
	return total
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
		want := slices.Concat(foreign, s.objects("/1-3/"), s.objects("/3/"), []string{"catalog"})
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

func TestALaunchThatCommitsNothingStoresNoPolicy(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 10
		s.history(1, 1, 2, 3)
		s.config.Keep.Last = 1
		s.launch(1).close()
		s.ok(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{})))
		s.wantSteps(1, 2, 3)

		s.launch(1).restore(3).commit(4)
		s.wantSteps(4)
	})
}

func TestPruneWarnsOfAMetricThatNoCheckpointHas(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		plan, err := s.run().Prune(s.ctx, checkpoint.PruneOptions{DryRun: true, Policy: &retention.Policy{Best: []retention.Best{{Metric: "lsos", N: 1}}}})
		if err != nil || len(containing(plan.Warnings, "lsos")) != 1 {
			s.Errorf("warned of %q, with error %v", plan.Warnings, err)
		}
	})
}

func TestRemoveRefusesAStepThatWasSavedTwice(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 2, 3)
		if _, err := s.run().Remove(s.ctx, checkpoint.AtStep(2)); err == nil {
			s.Error("it guessed")
		}
		s.ok(second(s.run().Remove(s.ctx, checkpoint.WithID(s.list()[1].ID))))
		s.wantSteps(1, 2, 3)
	})
}
