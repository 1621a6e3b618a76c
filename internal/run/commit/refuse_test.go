package commit_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/internal/testkit/testrun"
	"github.com/cairnckpt/cairn/shard"
)

// wantRefusal checks that save 1 is refused for the given reason.
func wantRefusal(r *testrun.Run, world int, why string) {
	r.Helper()
	err := tryCommit(r, r.Store, commit.Request{ID: r.Save(1).ID, World: world})
	if !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), why) {
		r.Errorf("got %v, want ErrRefused and %q", err, why)
	}
	r.WantRows("")
}

func TestShardsOfAnotherWorldSizeAreRefused(t *testing.T) {
	r := testrun.New(t)
	r.Upload(testrun.Shard{Seq: 1, Rank: 0, World: 2}, testrun.Shard{Seq: 1, Rank: 1, World: 3})
	wantRefusal(r, 2, "rank 1 saved as one of 3 ranks, not 2")
}

func TestShardsThatDoNotFitAreRefused(t *testing.T) {
	rows := func(first, n, total int) testrun.Shard {
		return testrun.Shard{State: shard.State{"w": shard.Rows(shard.Mem(make([]float32, n)), first, total)}}
	}
	replicated := func(x float32) testrun.Shard {
		return testrun.Shard{State: shard.State{"w": shard.Replicated(shard.Mem([]float32{x}), 1)}}
	}
	for why, shards := range map[string][2]testrun.Shard{
		"has a gap: no rank saved element [2]":   {rows(0, 2, 4), rows(3, 1, 4)},
		"has an overlap: ranks 0 and 1":          {rows(0, 3, 4), rows(2, 2, 4)},
		"F32[4] on rank 0 and tensor F32[5]":     {rows(0, 2, 4), rows(2, 3, 5)},
		"differs between ranks 0 and 1":          {replicated(1), replicated(2)},
		"step 7 on rank 0 and step 8 on rank 1":  {{Step: 7}, {Step: 8}},
		"no rank's state has anything in it":     {{State: shard.State{}}, {State: shard.State{}}},
		"by a job on another copy of this store": {{}, {Call: format.Stamp{Token: uuid.New()}}},
		"is of different visits to step 1":       {{}, {Call: format.Stamp{Pass: 1, Unsure: true}}},
		"and the ranks' calls cannot be matched": {{}, {Call: format.Stamp{First: 2, Last: 2}}},
	} {
		t.Run(why, func(t *testing.T) {
			r := testrun.New(t)
			for rank, s := range shards {
				s.Seq, s.Rank, s.World = 1, rank, 2
				r.Upload(s)
			}
			wantRefusal(r, 2, why)
		})
	}
}

func TestACorruptShardIsRefused(t *testing.T) {
	r := testrun.New(t)
	r.Store.Put(r.Save(1).Shard(0), make([]byte, 1000))
	wantRefusal(r, 1, "corrupt")
}

func TestAManifestOfOtherShardsIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := testrun.New(t)
		r.Upload(testrun.Shard{Seq: 1})
		noSwaps := memstore.Intercept(r.Store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
			if op.Kind == memstore.OpSwap {
				return errLinkDown
			}
			return do(ctx)
		})
		if err := tryCommit(r, noSwaps, commit.Request{ID: r.Save(1).ID, World: 1}); err == nil {
			t.Fatal("it committed without a swap")
		}
		r.OK(r.Store.Remove(t.Context(), r.Save(1).Shard(0)))
		r.Upload(testrun.Shard{Seq: 1, State: testrun.Frozen()})
		wantRefusal(r, 1, "a manifest of other shards")
	})
}
