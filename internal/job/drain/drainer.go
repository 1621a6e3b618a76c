// Package drain takes one rank's saves from Save to a commit. A [ledger.Ledger] makes the
// decisions, and the loops of a Drainer do the I/O:
//
//   - spool.go uploads the save that the ledger names, and clears old files away.
//   - prepare.go makes a file ready for a save that would have none to overwrite.
//   - follow.go reads the catalog, and exchanges notes with the other ranks.
//   - lead.go, on rank 0, commits each save that is whole, or abandons it.
//   - salvage.go commits the last job's saves first, if the job has resumed from one.
//   - report.go tells rank 0 of lost saves, and operators of errors.
//   - boards.go, on rank 0, deletes old notes.
//
// Each loop waits until the ledger has work for it, does that work, and tells the ledger how
// it went. The exception is follow, which runs on a timer. Anybody may ask it for an earlier
// read, with Poke, and wait for that read, with Refresh.
package drain

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Config is what a Drainer needs.
type Config struct {
	Group         group.Group
	Catalog       *catalog.Catalog // in which the generation began to run
	Spool         SpoolConfig      // the zero value has Save write straight to the store
	Uploader      *upload.Uploader
	Retain        func(*catalog.Catalog) // applies the retention policy as a save commits
	CommitTimeout time.Duration
	Resumed       format.ID // as in ledger.Config
	Peers         bool      // as in ledger.Config
	Logger        *slog.Logger
}

// Drainer is one rank's background work in one generation. It is safe for concurrent use.
type Drainer struct {
	Destination Destination

	cfg     Config
	owner   *spool.Owner  // nil without a spool
	poke    chan struct{} // asks for the catalog to be read soon
	rested  atomic.Bool   // A timed read has been left out since the last one.
	changed wait.Signal   // announces each change to the ledger

	mu       sync.Mutex
	ledger   *ledger.Ledger
	forecast forecast
	nextRead chan struct{} // closed when the next read of the catalog to begin has ended
}

// Start runs a drainer's loops, in wg, until ctx ends.
func Start(ctx context.Context, wg *sync.WaitGroup, cfg Config) *Drainer {
	g, noSpool := cfg.Group, cfg.Spool.Spool == nil
	d := &Drainer{cfg: cfg, poke: make(chan struct{}, 1), nextRead: make(chan struct{})}
	d.ledger = ledger.New(ledger.Config{
		Rank: g.Rank, World: g.World, NoSpool: noSpool, CommitTimeout: cfg.CommitTimeout, Resumed: cfg.Resumed, Peers: cfg.Peers,
	}, cfg.Catalog)
	d.Update(func(l *ledger.Ledger) { l.Observe(cfg.Catalog) }) // A salvage in the background is waiting from now on.
	if noSpool {
		d.Destination = storeDestination{d}
	} else {
		d.owner = cfg.Spool.Spool.Own(cfg.Catalog, g.Rank)
		d.Destination = startSpool(ctx, wg, d)
	}
	wg.Go(func() { d.follow(ctx) })
	wg.Go(func() { d.reportErrors(ctx) })
	if g.Rank == 0 {
		wg.Go(func() { newLeader(d).run(ctx) })
	} else {
		wg.Go(func() { d.reportLosses(ctx) })
	}
	if g.Rank == 0 && g.World > 1 {
		wg.Go(func() { d.forgetBoards(ctx) })
	}
	return d
}

// Update changes the ledger, and wakes whoever waits on it.
func (d *Drainer) Update(change func(*ledger.Ledger)) {
	defer d.changed.Notify()
	d.locked(func(l *ledger.Ledger) {
		change(l)
		ctx, handler := context.Background(), d.cfg.Logger.Handler()
		for _, record := range l.TakeLog() {
			if handler.Enabled(ctx, record.Level) {
				_ = handler.Handle(ctx, record) // A slog.Logger drops this error too.
			}
		}
	})
}

func (d *Drainer) locked(use func(*ledger.Ledger)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ledger.SetTime(time.Now())
	use(d.ledger)
}

// View returns the answer to a question about the ledger. Look must change nothing.
func View[T any](d *Drainer, look func(*ledger.Ledger) T) (answer T) {
	d.locked(func(l *ledger.Ledger) { answer = look(l) })
	return answer
}

// await returns look's answer once look reports it ready, or its last answer once ctx has
// ended. It asks again only when the ledger has changed or has reached its next deadline.
// Look must change nothing.
func await[T any](ctx context.Context, d *Drainer, look func(*ledger.Ledger) (T, bool)) (answer T, err error) {
	for ready := false; err == nil; {
		changed, sleep := d.changed.Next(), wait.Forever
		d.locked(func(l *ledger.Ledger) {
			answer, ready = look(l)
			if deadline := l.Deadline(); !deadline.IsZero() {
				sleep = time.Until(deadline)
			}
		})
		if ready {
			break
		}
		err = wait.For(ctx, changed, sleep)
	}
	return answer, err
}

// pause waits until a condition on the ledger holds, for at most the given time.
func (d *Drainer) pause(ctx context.Context, limit time.Duration, over func(*ledger.Ledger) bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, _ = await(ctx, d, func(l *ledger.Ledger) (struct{}, bool) { return struct{}{}, over(l) }) // Running out of time is no failure.
}

// While returns a context that ends, with check's error as its cause, as soon as check
// fails. Check must change nothing. Call done to release the context.
func (d *Drainer) While(ctx context.Context, check func(*ledger.Ledger) error) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		cause, _ := await(ctx, d, func(l *ledger.Ledger) (error, bool) { // If await fails, ctx has ended already.
			err := check(l)
			return err, err != nil
		})
		cancel(cause)
	})
	return ctx, func() {
		cancel(nil)
		watcher.Wait()
	}
}

// Err says why the job can commit nothing more, or is nil while it can.
func (d *Drainer) Err() error { return View(d, (*ledger.Ledger).Err) }

// Catalog returns the newest catalog that has been seen. Do not change it.
func (d *Drainer) Catalog() *catalog.Catalog { return View(d, (*ledger.Ledger).Catalog) }

// Owner returns this rank's use of its spool, or nil if it has none.
func (d *Drainer) Owner() *spool.Owner { return d.owner }

// Changed returns a channel that is closed at the ledger's next change.
func (d *Drainer) Changed() <-chan struct{} { return d.changed.Next() }

func retries() wait.Backoff { return wait.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second} }
