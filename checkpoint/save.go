package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/drain"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/limit"
	"github.com/cairnckpt/cairn/internal/pack"
	"github.com/cairnckpt/cairn/internal/wait"
	"github.com/cairnckpt/cairn/shard"
)

// Mode says how long a save holds on to the caller's buffers.
type Mode uint8

const (
	// Sync writes the state and syncs it before returning. The buffers are free,
	// and the save survives a crash of the process, when the call returns.
	Sync Mode = iota
	// Copy copies the state to memory that the job keeps for the purpose, and
	// writes it in the background. The buffers are free when the call returns.
	// It needs as much memory again as the state.
	Copy
	// Borrow returns at once and writes from the caller's buffers in the
	// background. Until [Job.WaitLocal] returns, tensors and streams may be read
	// but not changed: run the forward and backward pass, wait, then step the
	// optimiser. JSON and binary values are encoded before the call returns.
	Borrow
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
// earlier save, or [ErrStalled]. This save has then still been written. After
// any error but [ErrFenced] the job is usable: save the same step to try again,
// on this rank alone, or go on to a later one.
func (j *Job) Save(ctx context.Context, step int64, state shard.State) (ID, error) {
	return j.SaveWith(ctx, step, state, SaveOptions{})
}

// SaveWith is [Job.Save] with options. It first waits for a save that is still
// being written in the background, and reports that save's failure, if
// [Job.WaitLocal] has not.
func (j *Job) SaveWith(ctx context.Context, step int64, state shard.State, opts SaveOptions) (ID, error) {
	start := time.Now()
	ctx, done := j.call(ctx)
	defer done()
	w, err := j.save(ctx, step, state, opts)
	var id ID
	if w != nil {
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
	// Not under ctx: every call must count, or the ranks' ids would part.
	release, err := j.takeTurn(j.life)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := j.checkMaySave(); err != nil {
		return nil, err
	}
	if w := j.reported; w != nil && w.header.Step == step && w.err == nil {
		j.reported = nil
		return w, nil
	}
	j.reported = nil
	earlier := j.lastWrite().takeError()

	awaitFence := j.lookForFence(ctx, opts.Mode)
	milestone := j.cfg.Keep.EverySteps > 0 && step%j.cfg.Keep.EverySteps == 0
	keep := !opts.LocalOnly && (milestone || opts.Pin != "")
	id := j.ledger.Begin(drain.Save{Step: step, LocalOnly: opts.LocalOnly, Keep: keep})
	w := &write{done: make(chan struct{}), header: format.Header{
		Save: format.Save{Run: j.group.Term.Run, ID: id}, Rank: j.cfg.Rank, World: j.cfg.World, Step: step, Keep: keep,
	}}
	j.mu.Lock()
	j.writing = w
	j.mu.Unlock()

	if err = j.prepare(ctx, w, state, opts); err == nil && opts.Mode != Sync {
		j.background.Go(func() { j.finish(w, j.write(j.life, w)) })
	} else {
		if err == nil {
			err = j.write(ctx, w)
		}
		j.finish(w, err)
		if err = w.takeError(); err != nil {
			return w, errors.Join(err, earlier)
		}
	}
	awaitFence()
	if err := errors.Join(j.ledger.Err(), earlier, j.ledger.News(j.cfg.CommitTimeout)); err != nil {
		j.reported = w
		return w, err
	}
	return w, nil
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
	if mode != Sync || j.cfg.World > wait.SmallWorld {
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

// write is the writing of one save to the spool or the store.
type write struct {
	header format.Header
	labels format.Labels
	state  *pack.State
	size   int64

	done chan struct{}
	err  error // set before done is closed
	told atomic.Bool
}

func (j *Job) lastWrite() *write {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.writing
}

func (w *write) wait(ctx context.Context) error {
	if w == nil {
		return nil
	}
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// takeError returns a finished write's error, the first time that it is asked.
func (w *write) takeError() error {
	if w == nil || w.told.Swap(true) {
		return nil
	}
	return w.err
}

// prepare does all that must be done before the call returns, in any mode.
func (j *Job) prepare(ctx context.Context, w *write, state shard.State, opts SaveOptions) (err error) {
	switch {
	case opts.Mode > Borrow:
		return fmt.Errorf("%d is not a Mode", opts.Mode)
	case opts.LocalOnly && (j.cfg.Spool == "" || opts.Pin != ""):
		return errors.New("a local-only save needs a Spool, and cannot be pinned")
	}
	if w.labels, err = newLabels(opts.Metadata, opts.Metrics, opts.Pin); err != nil {
		return err
	}
	w.state, err = pack.New(state, pack.Options{Rank: j.cfg.Rank, World: j.cfg.World, ChunkSize: j.node.chunkSize, CheckReplicas: j.cfg.CheckReplicas})
	if err == nil && opts.Mode == Copy {
		j.arena, err = w.state.Capture(ctx, j.arena)
	}
	return err
}

func newLabels(metadata map[string]string, metrics map[string]float64, pin string) (format.Labels, error) {
	var err error
	if pack.MapSize(metadata) > limit.Metadata || len(metrics) > limit.Metrics {
		err = fmt.Errorf("a save is limited to %d bytes of metadata and %d metrics", limit.Metadata, limit.Metrics)
	}
	for name := range metrics {
		err = errors.Join(err, catalog.CheckLabel(name))
	}
	if pin != "" {
		err = errors.Join(err, catalog.CheckLabel(pin))
	}
	return format.Labels{Metadata: maps.Clone(metadata), Metrics: maps.Clone(metrics), Pin: pin}, err
}

func (j *Job) write(ctx context.Context, w *write) error {
	into := func(write func(*pack.Feed) error) error {
		feed, err := w.state.Feed(ctx, w.header, w.labels)
		if err == nil {
			err = write(feed)
			w.size = feed.Info.Size
		}
		return err
	}
	if j.drainer.Spool == nil {
		return into(func(feed *pack.Feed) error { return j.drainer.Uploader.Upload(ctx, feed, j.ledger.Base(feed.ID)) })
	}

	patient, cancel := wait.Limit(ctx, j.cfg.DrainTimeout)
	retired, err := j.ledger.MakeRoom(patient, j.cfg.SpoolSaves, j.cfg.BlockWhenFull)
	cancel()
	if err != nil {
		return err
	}
	toSpool := func(feed *pack.Feed) error { return j.drainer.Spool.Write(ctx, feed, j.buffers, retired) }
	if err = into(toSpool); errors.Is(err, ErrNoSpace) {
		if freed, _ := j.drainer.Free(true); freed { // they were only caches
			err = into(toSpool)
		}
	}
	if err != nil { // the write may have failed before it took the file over
		err = errors.Join(err, j.drainer.Discard(retired))
	}
	return err
}

func (j *Job) finish(w *write, err error) {
	direct := j.drainer.Spool == nil
	j.ledger.Finish(w.size, direct, err)
	if err == nil {
		j.node.log.Debug("save written", "id", w.header.ID, "step", w.header.Step, "bytes", w.size)
	} else {
		w.err = fmt.Errorf("save %s: %w", w.header.ID, err)
	}
	w.state = nil
	close(w.done)
	if direct {
		j.drainer.Poke()
	}
}

// WaitLocal waits until the last save is synced to the spool, or to the store if
// there is no spool, and returns its error. Borrowed buffers are then free,
// even if the save failed; they are not if it is ctx that has ended.
func (j *Job) WaitLocal(ctx context.Context) error {
	w := j.lastWrite()
	if w == nil {
		return nil
	}
	start := time.Now()
	if err := w.wait(ctx); err != nil {
		return err
	}
	j.stalls.extend(time.Since(start))
	return w.takeError()
}
