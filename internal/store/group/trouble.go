package group

import (
	"context"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// ErrorReport is a rank's last error, for operators. Its Error is empty once the
// rank has recovered.
type ErrorReport struct {
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
}

const troubleDir = "trouble"

func troubleName(rank int, n int64) string { return fmt.Sprintf("%s/%d-%d", troubleDir, rank, n) }

// ReportError posts this rank's nth report.
func (g Group) ReportError(ctx context.Context, n int64, t ErrorReport) error {
	return Post(ctx, g, troubleName(g.Rank, n), t)
}

// ErrorReports returns a function that reads a rank's last report.
func (g Group) ErrorReports(ctx context.Context) (func(rank int) (ErrorReport, error), error) {
	infos, err := object.List(ctx, g.Store, g.path(troubleDir))
	last := map[int64]int64{}
	for _, info := range infos {
		if rank, n, ok := format.ParsePair(info.Name); ok {
			last[rank] = max(last[rank], n)
		}
	}
	return func(rank int) (t ErrorReport, err error) {
		if n, ok := last[int64(rank)]; ok {
			t, _, err = Read[ErrorReport](ctx, g, troubleName(rank, n))
		}
		return t, err
	}, err
}
