package commit_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/internal/testkit/testrun"
	"github.com/cairnckpt/cairn/tier"
)

var errLinkDown = errors.New("the link is down")

func tryCommit(r *testrun.Run, store tier.Store, req commit.Request) error {
	committer := commit.Committer{Store: store, Term: r.Term, SavedIn: r.Term}
	return committer.Commit(r.Context(), req)
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASaveCommitsOnceEveryShardIsStored(t *testing.T) {
	r := testrun.New(t)
	req := commit.Request{ID: r.Save(1).ID}
	r.Upload(testrun.Shard{Seq: 1, Rank: 1, World: 2})
	wantError(t, tryCommit(r, r.Store, req), fault.ErrIncomplete)
	r.WantRows("")

	r.Upload(testrun.Shard{Seq: 1, Rank: 0, World: 2})
	r.OK(tryCommit(r, r.Store, req))
	r.WantRows("1-1")
}

func TestTheLowestRanksLabelsStand(t *testing.T) {
	r := testrun.New(t)
	r.Upload(
		testrun.Shard{Seq: 1, Rank: 0, World: 2, Labels: format.Labels{Metrics: map[string]float64{"loss": 1}}},
		testrun.Shard{Seq: 1, Rank: 1, World: 2, Labels: format.Labels{Metrics: map[string]float64{"loss": 2, "rate": 3}, Pin: "keep"}})
	r.OK(tryCommit(r, r.Store, commit.Request{ID: r.Save(1).ID}))

	row := r.Catalog().Latest()
	if diff := cmp.Diff(map[string]catalog.Metric{"loss": 1, "rate": 3}, row.Metrics); diff != "" || !row.Pins.Has("keep") {
		t.Errorf("the pins are %v, and the metrics differ by: %s", row.Pins, diff)
	}
	manifest, err := object.ReadManifest(t.Context(), r.Store, r.Save(1))
	r.OK(err)
	recorded, err := catalog.ManifestRowOf(manifest)
	r.OK(err)
	if diff := cmp.Diff(*row, recorded.Row); diff != "" {
		t.Errorf("the manifest has another row than the catalog: %s", diff)
	}
}

func TestShardsOfARepeatedCallCommitIfTheyAreOfOneState(t *testing.T) {
	for name, test := range map[string]struct {
		second    format.Stamp
		confirmed bool
	}{
		"they have a call in common": {second: format.Stamp{First: 1, Last: 2}},
		"every rank has confirmed":   {second: format.Stamp{First: 2, Last: 2}, confirmed: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := testrun.New(t)
			r.Upload(testrun.Shard{Seq: 1, Rank: 0, World: 2}, testrun.Shard{Seq: 1, Rank: 1, World: 2, Call: test.second})
			r.OK(tryCommit(r, r.Store, commit.Request{ID: r.Save(1).ID, Confirmed: test.confirmed}))
			r.WantRows("1-1")
		})
	}
}

// The nth request lands, its reply is lost, and no later one gets through.
func TestACommitThatIsCutOffAnywhereCanBeTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for n := int64(1); ; n++ {
			r := testrun.New(t)
			r.Upload(testrun.Shard{Seq: 1, Rank: 0, World: 2}, testrun.Shard{Seq: 1, Rank: 1, World: 2})
			var requests atomic.Int64
			cutOff := memstore.Intercept(r.Store, func(ctx context.Context, _ memstore.Op, do func(context.Context) error) error {
				i := requests.Add(1)
				if i > n {
					return errLinkDown
				}
				err := do(ctx)
				if i == n {
					return errLinkDown
				}
				return err
			})
			alsoCalls := 0
			req := commit.Request{ID: r.Save(1).ID, Also: func(*catalog.Catalog) { alsoCalls++ }}
			err := tryCommit(r, cutOff, req)
			if err == nil {
				return
			}
			wantError(t, err, errLinkDown)
			if fault.Classify(err) != fault.Passing {
				t.Errorf("after request %d, %v would cost the save", n, err)
			}
			r.OK(tryCommit(r, r.Store, req))
			r.WantRows("1-1")
			if alsoCalls != 1 {
				t.Errorf("after request %d, Also was called %d times", n, alsoCalls)
			}
		}
	})
}

func TestAFencedTermCommitsNothing(t *testing.T) {
	r := testrun.New(t)
	r.Upload(testrun.Shard{Seq: 1})
	committer, id := commit.Committer{Store: r.Store, Term: r.Term, SavedIn: r.Term}, r.Save(1).ID
	r.Begin()
	wantError(t, committer.Commit(t.Context(), commit.Request{ID: id}), fault.ErrFenced)
	r.WantRows("")
}

func TestNothingCommitsToACatalogThatHasGoneBack(t *testing.T) {
	r := testrun.New(t)
	old, _ := r.Store.Get(format.CatalogName)
	r.Commit(testrun.Shard{Seq: 1})
	r.Upload(testrun.Shard{Seq: 2})
	r.Store.Put(format.CatalogName, old)
	wantError(t, tryCommit(r, r.Store, commit.Request{ID: r.Save(2).ID, Floor: r.Save(1).ID}), fault.ErrLostCatalog)
}

func TestASaveWhoseLenderHasGoneIsAbandoned(t *testing.T) {
	r := testrun.New(t)
	r.Commit(testrun.Shard{Seq: 1, State: testrun.Frozen()})
	r.Upload(testrun.Shard{Seq: 2, State: testrun.Frozen()})
	r.OK(r.Store.Remove(t.Context(), r.Save(1).Shard(0)))
	wantError(t, tryCommit(r, r.Store, commit.Request{ID: r.Save(2).ID}), fault.ErrAbandoned)
	r.WantRows("1-1")
}
