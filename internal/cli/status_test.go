package cli

import (
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
)

func TestDiagnose(t *testing.T) {
	type ranks = []checkpoint.RankStatus
	well, behind, pending := checkpoint.RankStatus{Joined: true}, checkpoint.RankStatus{Behind: true}, checkpoint.ID{Generation: 2, Seq: 5}
	dead := checkpoint.RankStatus{Joined: true, Liveness: checkpoint.LivenessDead, Error: "old news"}
	for want, status := range map[string]checkpoint.JobStatus{
		"the last one closed":           {Phase: checkpoint.PhaseClosed, Ranks: ranks{behind}},
		"had a save refused: gap":       {Phase: checkpoint.PhaseClosed, Refusal: "gap"},
		"An import or a copy":           {Phase: checkpoint.PhaseRunning},
		"waiting for ranks 1-2 to join": {Phase: checkpoint.PhaseForming, Ranks: ranks{well, behind, behind}},
		"salvaging":                     {Phase: checkpoint.PhaseForming, Ranks: ranks{well}},
		"Rank 1 on n7 says: full":       {Phase: checkpoint.PhaseRunning, Ranks: ranks{well, {Rank: 1, Host: "n7", Error: "full"}}},
		"describes its state: gap":      {Phase: checkpoint.PhaseRunning, Ranks: ranks{well}, Refusal: "gap"},
		"between saves":                 {Phase: checkpoint.PhaseRunning, Ranks: ranks{well}},
		"2-5 is waiting for rank 1,":    {Phase: checkpoint.PhaseRunning, Ranks: ranks{well, behind}, Pending: pending},
		"does not show whether":         {Phase: checkpoint.PhaseRunning, Liveness: checkpoint.LivenessUnknown, Ranks: ranks{well}},
		"a copy has come after it":      {Phase: checkpoint.PhaseClosed, Owed: true},
		"no sign of life from rank 1":   {Phase: checkpoint.PhaseRunning, Liveness: checkpoint.LivenessLive, Ranks: ranks{{Error: "timed out"}, dead}},
		"rank 1 closed":                 {Phase: checkpoint.PhaseRunning, Liveness: checkpoint.LivenessLive, Ranks: ranks{well, {Liveness: checkpoint.LivenessClosed}}},
		"has no part of a later save":   {Phase: checkpoint.PhaseRunning, Liveness: checkpoint.LivenessDead, Ranks: ranks{dead}},
		"lacks rank 1 of save 2-5":      {Phase: checkpoint.PhaseRunning, Liveness: checkpoint.LivenessDead, Ranks: ranks{dead, behind}, Pending: pending},
		"to commit it.":                 {Phase: checkpoint.PhaseRunning, Liveness: checkpoint.LivenessDead, Ranks: ranks{dead}, Pending: pending},
		"died waiting for rank 1":       {Phase: checkpoint.PhaseForming, Liveness: checkpoint.LivenessDead, Ranks: ranks{dead, behind}},
		"to give that save up":          {Phase: checkpoint.PhaseForming, Liveness: checkpoint.LivenessDead, Ranks: ranks{dead}},
		"rank 0 has yet to commit":      {Phase: checkpoint.PhaseRunning, Ranks: ranks{well}, Pending: pending},
	} {
		if got := diagnose(status); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
