package group

import (
	"context"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/object"
)

// Notes are messages that nobody answers. Their names carry what a listing
// should show: <dir>/<rank>-<number>.

// notes returns each rank's highest number in a directory.
func (g Group) notes(ctx context.Context, dir string) (map[int]int64, error) {
	infos, err := object.List(ctx, g.Store, g.path(dir))
	highest := map[int]int64{}
	for _, info := range infos {
		if rank, n, ok := format.ParsePair(info.Name); ok && rank < int64(g.World) {
			highest[int(rank)] = max(highest[int(rank)], n)
		}
	}
	return highest, err
}

func lossDir(seq int64) string { return fmt.Sprintf("lost-%d", seq) }

// ReportLoss says that this rank will upload none of the saves from to through.
func (g Group) ReportLoss(ctx context.Context, from, through int64) error {
	return object.Ensure(ctx, g.Store, g.path(fmt.Sprintf("%s/%d-%d", lossDir(from), g.Rank, through)), nil)
}

// LostThrough returns the end of the longest run of saves, starting at from,
// that some rank has lost. It is 0 if no rank has lost from.
func (g Group) LostThrough(ctx context.Context, from int64) (through int64, err error) {
	losses, err := g.notes(ctx, lossDir(from))
	for _, n := range losses {
		through = max(through, n)
	}
	return through, err
}

// Trouble is a rank's last error, for operators. Its Error is empty once the
// rank has recovered.
type Trouble struct {
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
}

const troubleDir = "trouble"

func troubleName(rank int, n int64) string { return fmt.Sprintf("%s/%d-%d", troubleDir, rank, n) }

// ReportTrouble posts this rank's nth report.
func (g Group) ReportTrouble(ctx context.Context, n int64, t Trouble) error {
	return Post(ctx, g, troubleName(g.Rank, n), t)
}

// Troubles returns a function that reads a rank's last report.
func (g Group) Troubles(ctx context.Context) (func(rank int) (Trouble, error), error) {
	last, err := g.notes(ctx, troubleDir)
	return func(rank int) (t Trouble, err error) {
		if n, ok := last[rank]; ok {
			t, _, err = Read[Trouble](ctx, g, troubleName(rank, n))
		}
		return t, err
	}, err
}
