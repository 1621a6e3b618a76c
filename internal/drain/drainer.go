package drain

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/group"
	"github.com/cairnckpt/cairn/internal/spool"
	"github.com/cairnckpt/cairn/internal/upload"
	"github.com/cairnckpt/cairn/internal/wait"
)

// Drainer is one rank's background work. Set the exported fields, then Start it.
type Drainer struct {
	Ledger    *Ledger
	Group     group.Group
	Spool     *spool.Spool // nil if saves go straight to the store
	Uploader  *upload.Uploader
	Committer *commit.Committer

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

// upload sends the save that is in flight, and changes course when that does.
func (d *Drainer) upload(ctx context.Context) {
	l, backoff := d.Ledger, retries()
	for ctx.Err() == nil {
		var e *entry
		if l.await(ctx, func() bool {
			e = l.inFlight()
			return e != nil && e.state == held && !e.stored && l.fatal == nil
		}) != nil {
			return
		}
		l.update(func() { d.sending, d.sendingSince = e, time.Now() })

		wanted, cancel := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			_ = l.await(wanted, func() bool { return l.inFlight() != e || l.fatal != nil }) // either way it is over
			cancel()
		})
		err := Send(wanted, d.Spool, d.Uploader, e.ID, d.Group.Rank, l.Base(e.ID))
		overtaken := err != nil && wanted.Err() != nil
		cancel()
		watcher.Wait()

		hopeless := Hopeless(err)
		l.update(func() {
			d.sending = nil
			switch {
			case overtaken:
				return
			case err == nil:
				e.stored = true
				if total, _ := d.Uploader.Progress(); total > 0 {
					d.secondsPerByte = time.Since(d.sendingSince).Seconds() / float64(total)
				}
			case hopeless:
				e.state = lost
			}
			l.setTrouble(uploading, err)
		})
		if err == nil || overtaken || hopeless {
			backoff.Reset()
			d.Poke()
		} else if wait.Sleep(ctx, backoff.Next()) != nil {
			return
		}
	}
}

// Send uploads a shard from the spool, verifying it on the way.
func Send(ctx context.Context, from *spool.Spool, u *upload.Uploader, id format.ID, rank int, base *catalog.Catalog) error {
	local, err := from.OpenShard(id, rank)
	if err != nil {
		return fmt.Errorf("%w: %w", fetch.ErrSpool, err)
	}
	defer local.Close()
	feed, err := fetch.SpoolFeed(local)
	if err != nil {
		return fmt.Errorf("%w: %w", fetch.ErrSpool, err)
	}
	return u.Upload(ctx, feed, base)
}

// Hopeless reports whether an error of Send is about the shard itself, so that
// trying again will not help, and another save may yet be sent.
func Hopeless(err error) bool {
	return errors.Is(err, fetch.ErrSpool) || errors.Is(err, fault.ErrAbandoned) || errors.Is(err, fault.ErrCorrupt)
}

// reportLosses tells rank 0 when the next save is one that this rank has lost.
func (d *Drainer) reportLosses(ctx context.Context) {
	l := d.Ledger
	var reported *entry
	for {
		var through format.ID
		if l.await(ctx, func() bool {
			e := l.next()
			if e == nil || e == reported || e.state != lost || l.fatal != nil {
				return false
			}
			reported, through = e, l.lostThrough(e)
			return true
		}) != nil {
			return
		}
		for backoff := retries(); d.Group.ReportLoss(ctx, reported.ID.Seq, through.Seq) != nil; {
			if wait.Sleep(ctx, backoff.Next()) != nil {
				return
			}
		}
		d.Poke()
	}
}

// reportTrouble leaves this rank's errors where an operator can see them.
func (d *Drainer) reportTrouble(ctx context.Context) {
	l := d.Ledger
	var text string
	for n := int64(1); ; n++ {
		if l.await(ctx, func() bool {
			was := text
			if text = ""; l.trouble() != nil {
				text = fault.Brief(l.trouble())
			}
			return text != was && l.fatal == nil
		}) != nil {
			return
		}
		_ = d.Group.ReportTrouble(ctx, n, group.Trouble{Error: text, Time: time.Now().UTC()}) // the log has it too
		if wait.Sleep(ctx, min(time.Duration(n)*5*time.Second, 5*time.Minute)) != nil {
			return
		}
	}
}

// sweep clears out what earlier generations and restores left in the spool,
// whenever there is a new latest checkpoint.
func (d *Drainer) sweep(ctx context.Context) {
	l := d.Ledger
	swept := format.ID{Generation: -1}
	for l.await(ctx, func() bool { return latestID(l.cat) != swept }) == nil {
		swept = d.sweepOnce()
	}
}

func (d *Drainer) sweepOnce() format.ID {
	cat := d.Ledger.Catalog()
	latest := latestID(cat)
	err := d.Spool.Sweep(func(f spool.File) bool {
		// Each rank looks after its own shards of this generation.
		unowned := f.ID.Generation < d.Group.Term.Generation || f.Kind == spool.Cached
		return unowned && cat.Settled(f.ID) && (f.ID != latest || f.Kind == spool.Writing)
	})
	if err != nil {
		d.Ledger.log.Warn("failed to clean the spool", "error", err)
	}
	return latest
}

func latestID(cat *catalog.Catalog) format.ID {
	if row := cat.Latest(); row != nil {
		return row.ID
	}
	return format.ID{}
}

// Free deletes this rank's spool files that wait for nothing, the cache of the
// latest checkpoint only withCache. It reports whether there were any.
func (d *Drainer) Free(withCache bool) (bool, error) {
	d.sweepOnce()
	ids := d.Ledger.TakeSettled(withCache)
	return len(ids) > 0, d.Discard(ids...)
}

// Discard deletes those of this rank's shards that are in the spool, of saves
// that the ledger has given up to the caller.
func (d *Drainer) Discard(ids ...format.ID) error {
	var errs []error
	for _, id := range ids {
		errs = append(errs, d.Spool.Remove(spool.File{ID: id, Rank: d.Group.Rank, Kind: spool.Whole}))
	}
	return errors.Join(errs...)
}
