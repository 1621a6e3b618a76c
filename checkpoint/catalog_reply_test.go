package checkpoint_test

import (
	"bytes"
	"context"
	"iter"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// noisyStore flips a bit in its next few replies. It is for one goroutine.
type noisyStore struct {
	tier.Store
	badLoads, badNames int
}

func (n *noisyStore) Load(ctx context.Context, name string, have tier.Version) ([]byte, tier.Version, error) {
	data, version, err := n.Store.Load(ctx, name, have)
	if n.badLoads > 0 && len(data) > 0 {
		n.badLoads--
		data = bytes.Clone(data)
		data[len(data)/2] ^= 1
	}
	return data, version, err
}

func (n *noisyStore) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		for info, err := range n.Store.List(ctx, dir) {
			if n.badNames > 0 && info.Name == "1-1" {
				n.badNames--
				info.Name = "3-1"
			}
			if !yield(info, err) {
				return
			}
		}
	}
}

func TestABadReplyIsNotALostCatalog(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		twice := func() tier.Store { return &noisyStore{Store: s.store, badLoads: 2} }
		s.ok(second(catalog.Load(s.ctx, twice())))
		s.ok(second(catalog.Update(s.ctx, twice(), func(*catalog.Catalog) error { return nil })))
		s.ok(second((&catalog.Follower{Store: twice()}).Load(s.ctx)))
		if cat, _, _, err := catalog.Inspect(s.ctx, twice()); cat == nil {
			s.Fatalf("Inspect gives no catalog, and %v", err)
		}
		s.is(second(catalog.Load(s.ctx, &noisyStore{Store: s.store, badLoads: 3})), checkpoint.ErrLostCatalog)
	})
}

func TestABadReplyCausesNoRepair(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		for _, store := range []*noisyStore{{Store: s.store, badLoads: 1}, {Store: s.store, badNames: 1}} {
			_, repaired, err := checkpoint.Repair(s.ctx, store, s.runOptions())
			if repaired || err != nil || store.badLoads+store.badNames > 0 {
				s.Fatalf("repaired is %v, with %v and %+v", repaired, err, store)
			}
		}
	})
}
