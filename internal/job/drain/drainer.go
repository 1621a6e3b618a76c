package drain

import (
	"context"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Drainer is one rank's background work. Set the exported fields, then Start it.
type Drainer struct {
	Ledger    *Ledger
	Group     group.Group
	Spool     *spool.Owner // nil if saves go straight to the store
	Uploader  *upload.Uploader
	Committer *commit.Committer
	Retain    func(*catalog.Catalog)

	poke chan struct{} // asks for the catalog to be read soon

	// The ledger's lock guards these.
	pollsBegun, pollsEnded int
	sending                *entry
	sendingSince           time.Time
	secondsPerByte         float64
}

// Start runs the loops until ctx ends.
func (d *Drainer) Start(ctx context.Context, wg *sync.WaitGroup) {
	d.poke = make(chan struct{}, 1)
	wg.Go(func() { d.follow(ctx) })
	wg.Go(func() { d.reportTrouble(ctx) })
	if d.Spool != nil {
		wg.Go(func() { d.upload(ctx) })
		wg.Go(func() { d.sweep(ctx) })
	}
	if d.Group.Rank == 0 {
		wg.Go(func() { d.lead(ctx) })
	} else {
		wg.Go(func() { d.reportLosses(ctx) })
	}
}

func retries() wait.Backoff { return wait.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second} }

// reportTrouble leaves this rank's errors where an operator can see them.
func (d *Drainer) reportTrouble(ctx context.Context) {
	l := d.Ledger
	var text string
	for n := int64(1); ; n++ {
		if l.await(ctx, func() bool {
			was := text
			if text = ""; l.trouble() != nil {
				text = fault.ShortText(l.trouble())
			}
			return text != was && l.fatal == nil
		}) != nil {
			return
		}
		_ = d.Group.ReportError(ctx, n, group.ErrorReport{Error: text, Time: time.Now().UTC()}) // the log has it too
		if wait.Sleep(ctx, min(time.Duration(n)*5*time.Second, 5*time.Minute)) != nil {
			return
		}
	}
}
