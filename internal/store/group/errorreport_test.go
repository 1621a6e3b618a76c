package group

import "testing"

func TestTheLastErrorReportOfEachRankCounts(t *testing.T) {
	ranks, _ := newRanks(3)
	must(t, ranks[0].ReportError(t.Context(), 9, ErrorReport{Error: "older"}))
	must(t, ranks[0].ReportError(t.Context(), 10, ErrorReport{Error: "newer"}))
	must(t, ranks[1].ReportError(t.Context(), 1, ErrorReport{Error: "only"}))
	reportOf, err := ranks[2].ErrorReports(t.Context())
	must(t, err)
	for rank, want := range []string{"newer", "only", ""} {
		if got, err := reportOf(rank); got.Error != want || err != nil {
			t.Errorf("rank %d has %q, %v; want %q", rank, got.Error, err, want)
		}
	}
}
