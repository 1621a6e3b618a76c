package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Mode says how long a save holds on to the caller's buffers.
type Mode uint8

const (
	// ModeSync writes the state and syncs it before returning. The buffers are free,
	// and the save survives a crash of the process, when the call returns.
	ModeSync Mode = iota
	// ModeCopy copies the state to memory that the job keeps for the purpose, and
	// writes it in the background. The buffers are free when the call returns.
	// It needs as much memory again as the state.
	ModeCopy
	// ModeBorrow returns at once and writes from the caller's buffers in the
	// background. Until [Job.WaitLocal] returns, tensors and streams may be read
	// but not changed: run the forward and backward pass, wait, then step the
	// optimiser. JSON and binary values are encoded before the call returns.
	ModeBorrow
)

// SaveOptions are the settings of one save. LocalOnly and Pin must be the same
// on every rank.
type SaveOptions struct {
	Mode Mode
	// LocalOnly leaves the save in the spool. It is uploaded only if it is the
	// newest when the job crashes, is evicted or restores.
	LocalOnly bool
	// Pin pins the checkpoint under this name as it commits. Such a save is never
	// dropped from a full spool.
	Pin string
	// Metrics are for retention's Best rule and for listings. Metadata comes back
	// from [Snapshot.Metadata]. The ranks' are merged; the lowest rank's prevail.
	Metrics  map[string]float64
	Metadata map[string]string
}

// Save writes this rank's state to the spool, or to the store if there is no
// spool, and returns when it is synced. The caller's buffers are then free. The
// save commits in the background once every rank has made it: see [Job.Wait].
//
// Any step may be saved, again or out of order; the last to commit is the latest.
//
// Save also reports what has gone wrong in the background: [ErrRefused] for an
// earlier save, or [ErrStalled]. This save has then still been made. After any
// error but [ErrFenced] the job is usable. Every rank makes the same calls: go on
// to a later step, or save this one again on all ranks. A rank may also repeat a
// call that gave it an error alone, with the same state. Shards of different
// states never commit together: at worst that step's save is lost.
//
// After such a repeat, a rank may be given a lower id than the others for a moment.
// [Job.Wait] takes the id that this rank was given.
func (j *Job) Save(ctx context.Context, step int64, state shard.State) (ID, error) {
	return j.SaveWith(ctx, step, state, SaveOptions{})
}

// SaveWith is [Job.Save] with options. It first waits for a save that is still
// being written in the background, and reports that save's failure if
// [Job.WaitLocal] has not. Buffers may be borrowed even when it returns an error,
// so always call WaitLocal before changing them.
func (j *Job) SaveWith(ctx context.Context, step int64, state shard.State, opts SaveOptions) (ID, error) {
	start := time.Now()
	ctx, done := j.call(ctx)
	defer done()
	w, err := j.save(ctx, step, state, opts)
	var id ID
	if w != nil {
		if err != nil {
			w.erred.Store(true)
		}
		stall := time.Since(start)
		j.pacer.Saved(stall, j.stalls.add(stall))
		id = ID(w.header.ID)
	}
	if err != nil {
		return id, fmt.Errorf("save step %d: %w", step, err)
	}
	return id, nil
}

func (j *Job) save(ctx context.Context, step int64, state shard.State, opts SaveOptions) (*write, error) {
	release, turnErr := j.takeTurn(ctx)
	if turnErr == nil {
		defer release()
	} else if j.life.Err() != nil {
		return nil, ErrClosed
	}
	if err := j.checkMaySave(); err != nil {
		return nil, err
	}
	w := j.newWrite(step, opts)
	if turnErr != nil { // every call must count
		j.begin(ctx, w)
		j.finish(w, fmt.Errorf("waiting for the last save to be written: %w", turnErr))
		return w, w.takeError()
	}

	earlier := j.lastWrite().takeError()
	j.mu.Lock()
	j.writing = w
	j.mu.Unlock()
	awaitFence := j.lookForFence(ctx, opts.Mode)
	if err := j.perform(ctx, w, state, opts); err != nil {
		return w, errors.Join(err, earlier)
	}
	awaitFence()
	return w, errors.Join(j.ledger.Err(), earlier, j.ledger.News(j.cfg.CommitTimeout))
}

var errPanicked = errors.New("a function in the state panicked")

// perform counts a call and writes its save, or starts to. If one of the caller's
// functions panics, the save fails and the panic goes on.
func (j *Job) perform(ctx context.Context, w *write, state shard.State, opts SaveOptions) error {
	returned := false
	defer func() {
		if returned {
			return
		}
		w.state = nil
		if w.ticket.ID == (format.ID{}) {
			j.begin(ctx, w)
		}
		j.finish(w, errPanicked)
		w.told.Store(true)
	}()
	err := j.prepare(ctx, w, state, opts)
	j.begin(ctx, w)
	background := err == nil && opts.Mode != ModeSync
	switch {
	case background:
		go func() { j.finish(w, fault.Guard(func() error { return j.write(j.life, w) })) }()
	case err == nil:
		err = j.write(ctx, w)
	case w.digest == nil:
		w.digest = j.readDigest(ctx, w.state)
	}
	returned = true
	if background {
		return nil
	}
	j.finish(w, err)
	return w.takeError()
}

func (j *Job) checkMaySave() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.maySave {
		return fmt.Errorf("%w: call Restore first, or StartOver to train from scratch", ErrNotRestored)
	}
	return j.ledger.Err()
}

// lookForFence reads the catalog beside a synchronous write. The function that
// it returns waits for the answer only if the write took next to no time.
func (j *Job) lookForFence(ctx context.Context, mode Mode) (await func()) {
	if mode != ModeSync || j.cfg.World > wait.SmallWorld {
		return func() {}
	}
	const grace = 50 * time.Millisecond
	deadline, refreshed := time.Now().Add(grace), j.drainer.Refresh()
	return func() {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		refreshed(ctx)
	}
}

// WaitLocal waits until the last save is synced to the spool, or to the store if
// there is no spool, and returns its error unless a call has already. Borrowed
// buffers are then free, even if the save failed; they are not if it is ctx that
// has ended.
func (j *Job) WaitLocal(ctx context.Context) error {
	w := j.lastWrite()
	if w == nil {
		return nil
	}
	start := time.Now()
	if err := w.wait(ctx); err != nil {
		w.erred.Store(true)
		return err
	}
	j.stalls.extend(time.Since(start))
	return w.takeError()
}
