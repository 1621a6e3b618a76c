package group

import (
	"context"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// ErrorReport is a rank's last error, which it leaves in the store for `cairn status`.
// Error is empty in the report that a rank posts when it has recovered.
type ErrorReport struct {
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
}

// errorReportDir holds the reports of all ranks. Other versions look for them by this name.
const errorReportDir = "trouble"

func errorReportName(rank int, n int64) string {
	return fmt.Sprintf("%s/%d-%d", errorReportDir, rank, n)
}

// ReportError posts this rank's nth report, counting from 1. A message cannot be overwritten, so
// the highest counts. The one before it stays too, for a reader who has just listed them.
func (g Group) ReportError(ctx context.Context, n int64, report ErrorReport) error {
	if err := Post(ctx, g, errorReportName(g.Rank, n), report); err != nil || n <= 2 {
		return err
	}
	return g.Store.Remove(ctx, g.path(errorReportName(g.Rank, n-2)))
}

// ErrorReports lists the reports, and returns a function that reads a rank's last one. That
// function gives the zero report for a rank that has none, and is safe for concurrent use.
func (g Group) ErrorReports(ctx context.Context) (func(rank int) (ErrorReport, error), error) {
	infos, err := object.List(ctx, g.Store, g.path(errorReportDir))
	last := map[int64]int64{}
	for _, info := range infos {
		if rank, n, ok := format.ParsePair(info.Name); ok {
			last[rank] = max(last[rank], n)
		}
	}
	return func(rank int) (report ErrorReport, err error) {
		if n, ok := last[int64(rank)]; ok {
			report, _, err = Read[ErrorReport](ctx, g, errorReportName(rank, n))
		}
		return report, err
	}, err
}
