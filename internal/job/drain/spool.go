package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/tier"
)

// SpoolConfig says how a rank uses its spool.
type SpoolConfig struct {
	Spool   *spool.Spool
	Buffers *pool.Pool
	Saves   int // how many files the rank may have there
	// Block has a write wait for room, for at most BlockLimit, when every file must stay.
	Block      bool
	BlockLimit time.Duration
	// UseCopy gives use a feed of a peer's copy of this rank's file. If there is no sound
	// one, the error is a [fault.BadSave]. It is needed only if saves are ever protected.
	UseCopy func(ctx context.Context, file format.ID, use func(*pack.Feed) error) error
}

// spoolDestination writes shards to the spool, and uploads them in the background.
type spoolDestination struct {
	SpoolConfig
	d     *Drainer
	owner *spool.Owner
}

func startSpool(ctx context.Context, wg *sync.WaitGroup, d *Drainer) *spoolDestination {
	s := &spoolDestination{SpoolConfig: d.cfg.Spool, d: d, owner: d.owner}
	wg.Go(func() { s.uploadLoop(ctx) })
	wg.Go(func() { s.sweepLoop(ctx) })
	wg.Go(func() { s.prepareLoop(ctx) })
	return s
}

// Write tries again after the disk's passing errors, and deletes the spool's caches if the
// disk is full: first other runs', and then its own.
func (s *spoolDestination) Write(ctx context.Context, shard Shard) error {
	victim, err := s.makeRoom(ctx)
	if err != nil {
		return err
	}
	backoff := wait.Backoff{Min: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	for waited := time.Duration(0); ; {
		began := time.Now()
		feed, err := shard.Feed(ctx)
		if err == nil {
			err = s.owner.Write(ctx, feed, s.Buffers, victim)
		}
		again := false
		switch {
		case err == nil || ctx.Err() != nil || fault.IsCallback(err):
		case errors.Is(err, tier.ErrNoSpace):
			again = s.freeSpace(feed)
		case fault.Classify(err) == fault.Passing && waited < wait.Briefly && shard.Repeatable():
			again = wait.Sleep(ctx, backoff.Next()) == nil
		}
		if !again || !shard.Repeatable() {
			return err
		}
		waited += time.Since(began)
	}
}

// freeSpace deletes blanks or caches for the sake of a feed, which may be nil, and reports
// whether there were any.
func (s *spoolDestination) freeSpace(feed *pack.Feed) bool {
	if freed := s.sweep(spool.Reusable); freed {
		return true
	}
	if feed != nil {
		if freed := s.owner.Reclaim(feed.Info.Size); freed {
			return true
		}
	}
	return s.sweep(spool.Cached)
}

// makeRoom keeps this rank within its budget of files as it writes one more. It returns
// the file to overwrite, or the zero file if a new one fits. It drops no save for a call
// that has been cancelled.
func (s *spoolDestination) makeRoom(ctx context.Context) (spool.File, error) {
	if ctx.Err() != nil {
		return spool.File{}, context.Cause(ctx)
	}
	ctx, cancel := wait.Limit(ctx, s.BlockLimit)
	defer cancel()
	for {
		var victim spool.File
		var found bool
		s.d.Update(func(l *ledger.Ledger) {
			victim, found = s.victim(l)
			l.Drop(victim.ID)
		})
		if found {
			return victim, nil
		}
		full := fmt.Errorf("%w: its %d are in flight, the newest, pinned, milestones or kept for peers; raise SpoolSaves or save less often", fault.ErrSpoolFull, s.Saves)
		if !s.Block || s.d.Err() != nil {
			return victim, full
		}
		_, err := await(ctx, s.d, func(l *ledger.Ledger) (spool.File, bool) {
			file, found := s.victim(l)
			return file, found || l.Err() != nil
		})
		if err != nil {
			return victim, errors.Join(err, full)
		}
	}
}

// victim chooses the file that is worth least. It reports false if every file must stay.
func (s *spoolDestination) victim(l *ledger.Ledger) (spool.File, bool) {
	files, view := s.owner.Files(), spoolView(l)
	find := func(hold spool.Hold) int {
		return slices.IndexFunc(files, func(f spool.File) bool { return s.owner.Hold(f, view) == hold })
	}
	if i := find(spool.Reusable); i >= 0 {
		return files[i], true
	}
	if len(files) < s.Saves {
		return spool.File{}, true
	}
	latest := find(spool.Cached) // Of a rank's own shards, only the latest checkpoint's has that hold.
	switch id, found := l.Victim(latest >= 0); {
	case !found:
		return spool.File{}, false
	case id == format.ID{}:
		return files[latest], true
	default:
		return s.owner.File(id), true
	}
}

func spoolView(l *ledger.Ledger) spool.View {
	return spool.View{Catalog: l.Catalog(), Waiting: l.Files()}
}

// uploadLoop uploads whichever file the ledger names, and tries again after a failure.
func (s *spoolDestination) uploadLoop(ctx context.Context) {
	backoff := retries()
	for ctx.Err() == nil {
		if _, err := await(ctx, s.d, (*ledger.Ledger).NextUpload); err != nil {
			return
		}
		var next ledger.Upload
		var begun, retry bool
		s.d.Update(func(l *ledger.Ledger) { next, begun = l.BeginUpload() })
		if !begun {
			continue
		}
		result := s.upload(ctx, next)
		s.d.Update(func(l *ledger.Ledger) { retry = l.EndUpload(next, result) })
		if retry {
			_ = wait.Sleep(ctx, backoff.Next()) // The loop's condition sees the end of ctx.
			continue
		}
		backoff.Reset()
		s.d.Poke()
	}
}

// upload stores one file, and breaks off if the ledger comes to want another.
func (s *spoolDestination) upload(ctx context.Context, u ledger.Upload) ledger.UploadResult {
	ctx, done := s.d.While(ctx, func(l *ledger.Ledger) error {
		if wanted, _ := l.NextUpload(); wanted != u {
			return context.Canceled
		}
		return nil
	})
	defer done()
	uploader := s.d.cfg.Uploader
	err := uploader.UploadSpooled(ctx, s.Spool, s.owner.File(u.File), u.ID, s.d.base(u.ID))
	if errors.Is(err, spool.ErrUnreadable) && View(s.d, func(l *ledger.Ledger) bool { return l.Copied(u) }) {
		err = s.uploadCopy(ctx, u, err)
	}
	bytes, _ := uploader.Progress()
	return ledger.UploadResult{Bytes: bytes, Err: err, Unreadable: errors.Is(err, spool.ErrUnreadable), Cancelled: err != nil && ctx.Err() != nil}
}

// uploadCopy stores a peer's copy in place of a file that has failed with the given error.
func (s *spoolDestination) uploadCopy(ctx context.Context, u ledger.Upload, fileErr error) error {
	err := s.UseCopy(ctx, u.File, func(feed *pack.Feed) error {
		feed.ID = u.ID
		return s.d.cfg.Uploader.Upload(ctx, feed, s.d.base(u.ID))
	})
	switch {
	case err == nil:
		s.d.cfg.Logger.Warn("a file in the spool is bad, so its copy on a peer was uploaded", "id", u.ID, "error", fileErr)
		return nil
	case fault.Classify(err) == fault.BadSave:
		return fileErr
	}
	return fmt.Errorf("%w, and uploading its copy from a peer failed: %w", spool.ErrUnreadable, err)
}

// sweepLoop deletes what earlier generations and restores left in the spool: at the start,
// whenever there is a new latest checkpoint, and when a salvage has ended.
func (s *spoolDestination) sweepLoop(ctx context.Context) {
	type cause struct {
		latest    format.ID
		salvaging bool
	}
	look := func(l *ledger.Ledger) cause {
		c := cause{salvaging: l.Catalog().Salvaging()}
		if row := l.Catalog().Latest(); row != nil {
			c.latest = row.ID
		}
		return c
	}
	s.owner.ReclaimFormerRuns()
	for swept, err := View(s.d, look), error(nil); err == nil; {
		s.sweep(spool.Useless)
		swept, err = await(ctx, s.d, func(l *ledger.Ledger) (cause, bool) { return look(l), look(l) != swept })
	}
}

// sweep deletes the files whose hold is no stronger than the given one, and reports whether
// there were any. No write may be in progress, unless that hold is [spool.Useless].
func (s *spoolDestination) sweep(hold spool.Hold) bool {
	freed, err := s.owner.Sweep(View(s.d, spoolView), hold)
	if err != nil {
		s.d.cfg.Logger.Warn("failed to clean the spool", "error", err)
	}
	if freed && hold == spool.Cached { // The latest checkpoint's shard has gone with the caches.
		s.d.Update((*ledger.Ledger).DropLatest)
	}
	return freed
}

func (s *spoolDestination) Release() { s.sweep(spool.Reusable) }

// noteFloor marks the floor in the spool. If somebody copies the store after a commit, the
// mark keeps a job on the copy from salvaging what this job went on to save.
func (s *spoolDestination) noteFloor(floor format.ID) error { return s.owner.NoteFloor(floor) }
