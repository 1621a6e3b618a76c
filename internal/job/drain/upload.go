package drain

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
)

// unreadableLimit is how long a spool file that cannot be read, as on a bad
// sector, may keep the later saves from committing.
const unreadableLimit = 5 * time.Minute

// toUpload returns the save that this rank should be uploading, or nil.
func (l *Ledger) toUpload() *entry {
	if l.fatal != nil {
		return nil
	}
	if e := l.inFlight(); e != nil && e.state == held && !e.stored {
		return e
	}
	if l.alone {
		for _, e := range l.entries(order.Salvage(saves(l.held()))) {
			if !e.stored {
				return e
			}
		}
	}
	return nil
}

// upload sends the save that is in flight, and changes course when that does.
func (d *Drainer) upload(ctx context.Context) {
	l, backoff := d.Ledger, retries()
	for ctx.Err() == nil {
		if l.await(ctx, func() bool { return l.toUpload() != nil }) != nil {
			return
		}
		var e *entry
		var id, file format.ID
		l.update(func() {
			if e = l.toUpload(); e != nil {
				id, file, e.sent = e.ID, e.file, true
				d.sending, d.sendingSince = e, time.Now()
			}
		})
		if e == nil {
			continue
		}

		wanted, cancel := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			_ = l.await(wanted, func() bool { return l.toUpload() != e || e.ID != id }) // either way it is over
			cancel()
		})
		err := d.Uploader.UploadSpooled(wanted, d.Spool.Spool, d.Spool.File(file), id, l.Base(id))
		overtaken := err != nil && wanted.Err() != nil
		cancel()
		watcher.Wait()

		retry := false
		l.update(func() {
			d.sending = nil
			if !overtaken && e.ID == id {
				retry = d.noteUpload(e, err)
			}
		})
		if !retry {
			backoff.Reset()
			d.Poke()
		} else if wait.Sleep(ctx, backoff.Next()) != nil {
			return
		}
	}
}

// noteUpload records how an upload ended, and reports whether to try it again.
func (d *Drainer) noteUpload(e *entry, err error) (retry bool) {
	l := d.Ledger
	l.setTrouble(uploading, err)
	if !errors.Is(err, spool.ErrUnreadable) {
		e.unreadable = time.Time{}
	} else if e.unreadable.IsZero() {
		e.unreadable = time.Now()
	}
	superseded := !e.Keep && l.lastBound != nil && l.lastBound.state == held && l.lastBound.ID.After(e.ID)
	switch {
	case err == nil:
		e.stored, e.since = true, time.Now()
		if total, _ := d.Uploader.Progress(); total > 0 {
			d.secondsPerByte = time.Since(d.sendingSince).Seconds() / float64(total)
		}
	case fault.Classify(err) == fault.BadSave:
		e.lose(err)
	case superseded && !e.unreadable.IsZero() && time.Since(e.unreadable) > unreadableLimit:
		e.lose(err)
	default:
		return true
	}
	return false
}
