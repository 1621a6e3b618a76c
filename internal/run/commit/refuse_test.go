package commit_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// fixture is a run with one save that is still to be committed.
type fixture struct {
	*testing.T
	store *memstore.Store
	term  catalog.Term
	save  format.Location
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, store: memstore.New()}
	launch := catalog.ToolLaunch("")
	cat, err := catalog.Update(t.Context(), f.store, func(c *catalog.Catalog) error { return c.BeginTool(launch, false) })
	f.ok(err)
	f.term, f.save = cat.Term(), cat.Locate(format.ID{Generation: cat.Generation, Seq: 1})
	return f
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) upload(rank, world, value int) {
	f.Helper()
	state, err := pack.New(shard.State{"own": shard.PerRank(shard.Scalar(&value))}, pack.Options{Rank: rank, World: world, ChunkSize: 256})
	f.ok(err)
	feed, err := state.Feed(f.Context(), format.Header{Location: f.save, Rank: rank, World: world}, format.Labels{})
	f.ok(err)
	uploader := upload.New(upload.Config{Store: f.store, Meter: object.NewMeter(0), BlockSize: 1024, Memory: 8192, CPUs: 1, World: 1})
	f.ok(uploader.Upload(f.Context(), feed, nil))
}

func (f *fixture) wantRefusal(world int, why string) {
	f.Helper()
	err := (&commit.Committer{Store: f.store, Term: f.term}).Commit(f.Context(), commit.Request{ID: f.save.ID, World: world})
	if !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), why) {
		f.Errorf("got %v, want ErrRefused and %q", err, why)
	}
	cat, err := catalog.Load(f.Context(), f.store)
	f.ok(err)
	if len(cat.Rows) > 0 {
		f.Errorf("the catalog lists %v", cat.Rows)
	}
}

func TestShardsOfAnotherWorldSizeAreRefused(t *testing.T) {
	f := newFixture(t)
	f.upload(0, 2, 0)
	f.upload(1, 3, 0)
	f.wantRefusal(2, "rank 1 saved as one of 3 ranks, not 2")
}

func TestAManifestOfOtherShardsIsRefused(t *testing.T) {
	f := newFixture(t)
	f.upload(0, 1, 1)
	noSwaps := memstore.Intercept(f.store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		if op.Kind == memstore.OpSwap {
			return errors.New("the link is down")
		}
		return do(ctx)
	})
	if err := (&commit.Committer{Store: noSwaps, Term: f.term}).Commit(t.Context(), commit.Request{ID: f.save.ID, World: 1}); err == nil {
		t.Fatal("it committed without a swap")
	}
	f.ok(f.store.Remove(t.Context(), f.save.Shard(0)))
	f.upload(0, 1, 2)
	f.wantRefusal(1, "a manifest of other shards")
}
