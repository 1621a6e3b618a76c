package upkeep_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/testrun"
)

func repair(r *testrun.Run) *catalog.Catalog {
	r.Helper()
	cat, err := upkeep.Repair(r.Context(), fetch.Config{Store: r.Store, Meter: object.NewMeter(0), Memory: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	r.OK(err)
	return cat
}

func TestASoundCatalogIsNotRepaired(t *testing.T) {
	test(t, 1, func(r *testrun.Run) {
		if cat := repair(r); cat != nil || r.Catalog().Term() != r.Term {
			r.Errorf("the repair made %+v", cat)
		}
	})
}

func TestRepairListsEverySaveThatHasAManifest(t *testing.T) {
	test(t, 4, func(r *testrun.Run) {
		r.OK(r.Store.Remove(r.Context(), format.CatalogName, r.Save(2).Shard(0)))
		r.Store.Put(r.Save(3).Path(format.RejectedFile), nil)
		r.Store.Put(r.Save(4).Path(format.ManifestFile), []byte("garbled"))
		r.Store.Put(format.Location{Run: r.Term.Run, ID: format.ID{Generation: 7, Seq: 1}}.Shard(0), []byte("never committed"))

		repair(r)
		cat := r.Catalog()
		var got []string
		for _, row := range cat.Rows {
			got = append(got, fmt.Sprintf("%s damaged=%v rejected=%v unread=%v %v", row.ID, row.Damage != "", row.Rejected, row.Unread(), row.Protectors(time.Now())))
		}
		want := []string{
			"1-1 damaged=false rejected=false unread=false [repaired]",
			"1-2 damaged=true rejected=false unread=false [repaired]",
			"1-3 damaged=false rejected=true unread=false [repaired]",
			"1-4 damaged=true rejected=false unread=true [repaired]",
		}
		if !slices.Equal(got, want) {
			r.Errorf("the rows are %q, want %q", got, want)
		}
		if cat.Run != r.Term.Run || cat.Generation != 8 {
			r.Errorf("the term is %v, want generation 8 of run %s", cat.Term(), r.Term.Run)
		}
	})
}

func TestRepairKeepsTheMarksOfAnOutdatedCatalog(t *testing.T) {
	test(t, 1, func(r *testrun.Run) {
		r.Update(func(c *catalog.Catalog) error { return c.Tag(r.Save(1).ID, catalog.Mark{Name: "best"}, time.Now()) })
		backup, _ := r.Store.Get(format.CatalogName)
		r.Commit(testrun.Shard{Seq: 2}, testrun.Shard{Seq: 3})
		r.Store.Put(format.CatalogName, backup)

		cat := repair(r)
		r.WantRows("1-1 1-2 1-3")
		if !cat.Rows[0].Tags.Has("best") {
			r.Errorf("the first row is %+v", cat.Rows[0])
		}
	})
}
