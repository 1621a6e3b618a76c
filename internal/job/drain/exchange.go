package drain

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// exchange carries notes between the ledger and the store. It is for one goroutine.
type exchange struct {
	d             *Drainer
	notes         group.Board[ledger.Note]
	departures    group.Board[ledger.Departure]
	confirmations group.Board[bool]
	lastInquiry   time.Time // when it last looked for the cause of a stall
}

func newExchange(d *Drainer) *exchange {
	x := &exchange{d: d}
	x.notes.Group, x.departures.Group, x.confirmations.Group = d.cfg.Group, d.cfg.Group, d.cfg.Group
	x.departures.SetDir(group.DeparturesDir)
	return x
}

func confirmationsDir(seq int64) string { return fmt.Sprintf("%s-%d", confirmationBoards, seq) }

// run posts what this rank has to say, and reads the others' notes if it has cause to. What
// fails is tried again by the next run. It reports whether the ledger may now observe cat.
func (x *exchange) run(ctx context.Context, cat *catalog.Catalog) (mayObserve bool, err error) {
	g := x.d.cfg.Group
	if g.World == 1 {
		return true, nil
	}
	// A commit shows that the ranks agree, so what was said before it is of no use.
	x.notes.SetDir(fmt.Sprintf("%s-%d", noteBoards, cat.LastCommit()))
	agenda := View(x.d, func(l *ledger.Ledger) ledger.Agenda { return l.Agenda(cat) })
	// A stall is usually only a slow upload, so a rank looks into one seldom.
	inquire := agenda.Stalled > 0 && time.Since(x.lastInquiry) >= min(agenda.Stalled/2, 4*ledger.IdleInterval(g.World))
	listen := agenda.Listen || inquire
	var errs []error
	mayObserve = true
	if inquire {
		x.lastInquiry = time.Now()
		errs = append(errs, x.departures.Refresh(ctx))
	}
	if listen {
		err := x.notes.Refresh(ctx)
		errs = append(errs, err)
		mayObserve = err == nil || !agenda.Urgent
	}
	for _, n := range agenda.Notes {
		errs = append(errs, x.notes.Post(ctx, n.Name(), n))
	}
	if listen {
		errs = append(errs, x.hear(ctx))
	}
	return mayObserve, errors.Join(errs...)
}

// hear gives the notes to the ledger, and posts its answer if rank 0 has asked it to confirm a save.
func (x *exchange) hear(ctx context.Context) error {
	var c ledger.Confirmation
	var known bool
	x.d.Update(func(l *ledger.Ledger) {
		l.Hear(x.notes.Notes, x.departures.Notes)
		c, known = l.Confirm()
	})
	if !known {
		return nil
	}
	x.confirmations.SetDir(confirmationsDir(c.Seq))
	return x.confirmations.Post(ctx, strconv.Itoa(x.d.cfg.Group.Rank), c.IsLast)
}
