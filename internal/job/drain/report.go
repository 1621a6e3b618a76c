package drain

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// lossDir names the directory of the losses that are reported while a catalog is current.
// Each catalog has its own, so that rank 0 never lists old ones.
func lossDir(cat *catalog.Catalog) string { return lossBoards + "-" + ledger.Progress(cat) }

// reportLosses tells rank 0 when the next save to commit is one that this rank has lost.
func (d *Drainer) reportLosses(ctx context.Context) {
	g := d.cfg.Group
	g.Patience = wait.Forever
	type report struct {
		name string
		loss ledger.Loss
	}
	for reported := ""; ; {
		r, err := await(ctx, d, func(l *ledger.Ledger) (report, bool) {
			loss, found := l.NextLoss()
			if !found {
				return report{}, false
			}
			name := lossDir(l.Catalog()) + "/" + loss.Name()
			return report{name, loss}, name != reported
		})
		if err == nil {
			err = group.Post(ctx, g, r.name, r.loss)
		}
		if err != nil {
			return
		}
		reported = r.name
		d.Poke()
	}
}

// reportErrors leaves this rank's errors where `cairn status` finds them. It reports less
// and less often, so that an error which comes and goes does not fill the store.
func (d *Drainer) reportErrors(ctx context.Context) {
	reported := ""
	for n := int64(1); ; n++ {
		text, err := await(ctx, d, func(l *ledger.Ledger) (text string, changed bool) {
			if err := l.Stats().Err; err != nil {
				text = fault.ShortText(err)
			}
			return text, text != reported && l.Err() == nil
		})
		if err != nil {
			return
		}
		reported = text
		_ = d.cfg.Group.ReportError(ctx, n, group.ErrorReport{Error: text, Time: time.Now().UTC()}) // The log has it too.
		if wait.Sleep(ctx, min(time.Duration(n)*5*time.Second, 5*time.Minute)) != nil {
			return
		}
	}
}
