package drain

import (
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
)

func TestWhichSaveAStopRushes(t *testing.T) {
	save := func(seq int64, rushed, inTurn time.Duration) ledger.Estimate {
		return ledger.Estimate{ID: format.ID{Generation: 1, Seq: seq}, Rushed: rushed * time.Second, InTurn: inTurn * time.Second}
	}
	type rank = []ledger.Estimate
	for name, c := range map[string]struct {
		ranks []rank
		want  int64
	}{
		"the newest, if there is time":          {[]rank{{save(1, 20, 20), save(2, 20, 40)}}, 2},
		"a local-only one":                      {[]rank{{save(1, 1, -1)}}, 1},
		"not one that some rank lacks":          {[]rank{{save(1, 20, 20), save(2, 20, 40)}, {save(1, 20, 20)}}, 1},
		"not one that some rank is too slow on": {[]rank{{save(1, 20, 20), save(2, 20, 40)}, {save(1, 5, 5), save(2, 25, 30)}}, 1},
		"none, if all commit in their turn":     {[]rank{{save(1, 1, 1), save(2, 1, 2)}}, 0},
		"none, if there is time for none":       {[]rank{{save(1, 60, 60)}}, 0},
	} {
		if got := chooseRushed(c.ranks, 30*time.Second); got.Seq != c.want {
			t.Errorf("%s: got save %d, want %d", name, got.Seq, c.want)
		}
	}
}
