package upkeep_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/testrun"
	"github.com/cairnckpt/cairn/retention"
)

// storeView is a job that always knows the current catalog.
type storeView struct{ *testrun.Run }

func (storeView) Changed() <-chan struct{} { return nil }
func (storeView) Err() error               { return nil }

func TestTheJanitorPrunesOnlyAfterTheJobsFirstCommit(t *testing.T) {
	test(t, 2, func(r *testrun.Run) {
		first := r.Save(1)
		r.Update(func(c *catalog.Catalog) error {
			c.SetPolicy(retention.Policy{AccessedWithin: time.Hour})
			return nil
		})
		time.Sleep(48 * time.Hour)
		r.Launch()
		janitor := upkeep.NewJanitor(r.Store, storeView{r}, slog.New(slog.DiscardHandler))
		janitor.CatchUp(r.Context())
		r.WantRows("1-1 1-2")

		r.Commit(testrun.Shard{Seq: 1})
		janitor.CatchUp(r.Context())
		r.WantRows("2-1")
		wantStored(r, map[string]bool{first.Shard(0): false})
	})
}

func TestCatchingUpFindsASaveThatACommitHasPassed(t *testing.T) {
	test(t, 0, func(r *testrun.Run) {
		for seq := int64(1); seq <= 20; seq++ {
			r.Commit(testrun.Shard{Seq: seq})
		}
		j := upkeep.NewJanitor(r.Store, storeView{r}, slog.New(slog.DiscardHandler))
		j.CatchUp(r.Context())
		r.Upload(testrun.Shard{Seq: 21})
		r.Commit(testrun.Shard{Seq: 22})
		j.CatchUp(r.Context())
		wantStored(r, map[string]bool{r.Save(21).Shard(0): false})
	})
}
