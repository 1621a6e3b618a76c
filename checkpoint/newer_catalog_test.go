package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about a catalog that a later version of Cairn has written.

// editCatalog replaces text in the catalog's body, as a later version might.
func (s *site) editCatalog(old, replacement string) {
	s.Helper()
	data, version, err := s.store.Load(s.ctx, format.CatalogName, "")
	s.ok(err)
	var env struct{ Body json.RawMessage }
	s.ok(json.Unmarshal(data, &env))
	if !bytes.Contains(env.Body, []byte(old)) {
		s.Fatalf("%s is not in %s", old, env.Body)
	}
	body := bytes.Replace(env.Body, []byte(old), []byte(replacement), 1)
	s.ok(second(s.store.Swap(s.ctx, format.CatalogName, version, fmt.Appendf(nil, `{"checksum":"%x","body":%s}`, format.Checksum(body), body))))
}

func (s *site) catalogHas(text string) bool {
	s.Helper()
	data, _, err := s.store.Load(s.ctx, format.CatalogName, "")
	s.ok(err)
	return bytes.Contains(data, []byte(text))
}

func (s *site) readLatest() {
	s.Helper()
	snap, err := s.run().Open(s.ctx, checkpoint.Latest())
	s.ok(err)
	s.ok(snap.Load(s.ctx, shard.State{}), snap.Close())
}

// outdateCatalog makes the catalog look like one from a backup.
func (s *site) outdateCatalog() {
	s.Helper()
	cat, err := catalog.Load(s.ctx, s.store)
	s.ok(err)
	s.store.Put(cat.Locate(format.ID{Generation: cat.Generation + 1, Seq: 1}).Path("rank-0.shard"), []byte("x"))
}

func TestUnknownCatalogFieldsSurvive(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.editCatalog(`"rows":[{`, `"wrapped_key":"k","rows":[{"signature":"s",`)
		s.readLatest()
		m := s.launch(1).restore(2)
		m.commit(3)
		m.close()
		s.outdateCatalog()
		_, repaired, err := checkpoint.Repair(s.ctx, s.store, s.runOptions())
		s.ok(err)
		if !repaired || !s.catalogHas(`"wrapped_key":"k"`) || !s.catalogHas(`"signature":"s"`) {
			s.Fatalf("the fields are gone; repaired is %v", repaired)
		}
	})
}

func TestUnknownPolicyIsNotApplied(t *testing.T) {
	for _, policy := range []string{
		`{"last":1,"monthly":12}`,
		`{"last":1,"best":[{"metric":"loss","n":1,"ties":"all"}]}`,
		`{"last":1,"moves":[{"to":"glacier","after_ns":1}]}`,
		`{"last":"1/day"}`,
	} {
		t.Run(policy, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Keep.Last = 10
				s.history(1, 1, 2, 3)
				s.editCatalog(`{"last":10}`, policy)
				s.readLatest()
				plan, err := s.run().Prune(s.ctx, checkpoint.PruneOptions{})
				s.ok(err)
				s.wantSteps(1, 2, 3)
				if !strings.Contains(fmt.Sprint(plan.Warnings), "newer version") {
					s.Fatalf("the warnings are %q", plan.Warnings)
				}

				s.ok(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 2}})))
				s.wantSteps(2, 3)
				s.config.Keep.Last = 1
				m := s.launch(1).restore(3)
				if !s.catalogHas(policy) {
					s.Fatal("the policy changed before a job committed")
				}
				m.commit(4)
				m.close()
				s.wantSteps(4)
				if !s.catalogHas(`"policy":{"last":1}`) {
					s.Fatal("the job's policy did not replace the stored one")
				}
			})
		})
	}
}

func TestUnknownPolicyArrivesDuringAPrune(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 10
		s.history(1, 1, 2, 3)
		s.editCatalog(`{"last":10}`, `{"last":1}`)
		s.watch(func(op memstore.Op) {
			if op.Kind == memstore.OpSwap && !s.catalogHas("monthly") {
				s.editCatalog(`{"last":1}`, `{"last":1,"monthly":12}`)
			}
		})
		s.ok(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{})))
		s.wantSteps(1, 2, 3)
	})
}

func TestMoveToAnUnknownTierIsLeftAlone(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.editCatalog(`"rows":[{`, `"rows":[{"class":"glacier","moving":true,`)
		s.ok(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{})))
		if !s.catalogHas(`"moving":true`) {
			s.Fatal("the move was taken to be over")
		}
	})
}

func TestWriteFeatureStopsEveryWriter(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.editCatalog(`"rows":`, `"write_features":["leases"],"rows":`)
		cat, err := catalog.Load(s.ctx, s.store)
		s.ok(err)
		s.store.Put(cat.Locate(format.ID{Generation: 1}).Path("rank-0.shard"), []byte("garbage"))
		s.watch(func(op memstore.Op) {
			if op.Kind == memstore.OpSwap || op.Kind == memstore.OpCreate || op.Kind == memstore.OpRemove {
				s.Errorf("wrote: %v", op)
			}
		})
		s.readLatest()
		s.verify()
		run := s.run()
		s.ok(second(run.Prune(s.ctx, checkpoint.PruneOptions{DryRun: true})))
		repair := func() error {
			_, _, err := checkpoint.Repair(s.ctx, s.client(-1), s.runOptions())
			return err
		}
		s.all([]error{
			second(s.join(0, 1)),
			second(run.Prune(s.ctx, checkpoint.PruneOptions{})),
			second(run.Remove(s.ctx, checkpoint.AtStep(1))),
			second(run.Pin(s.ctx, checkpoint.Latest(), checkpoint.Mark{Name: "a"})),
			second(run.Rollback(s.ctx, checkpoint.AtStep(1))),
			upkeep.Tidy(s.ctx, s.client(-1), cat),
			repair(),
		}, checkpoint.ErrNewerFormat, "leases")

		s.outdateCatalog()
		s.is(repair(), checkpoint.ErrNewerFormat)
		s.editCatalog(`"floor":"`, `"floor":"another spelling of `)
		s.is(repair(), checkpoint.ErrNewerFormat)
	})
}

func TestReadFeatureStopsReaders(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.editCatalog(`"rows":`, `"read_features":["encryption"],"rows":`)
		s.is(second(checkpoint.OpenRun(s.ctx, s.store, s.runOptions())), checkpoint.ErrNewerFormat, "encryption")
	})
}
