package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/shard"
)

// write is one call to Save, and the writing of its save to the spool or the store.
type write struct {
	header    format.Header
	localOnly bool
	labels    format.Labels
	state     *pack.State // until it is written
	ticket    drain.Ticket
	size      int64

	digest       *digest // of the state, unless it could not be read
	earlier      *digest // that of the call before
	earlierLabel format.Call

	done  chan struct{}
	err   error       // set before done is closed
	told  atomic.Bool // of err
	erred atomic.Bool // the caller may have seen an error, and may repeat the call
}

func (j *Job) newWrite(step int64, opts SaveOptions) *write {
	milestone := j.cfg.Keep.EverySteps > 0 && step%j.cfg.Keep.EverySteps == 0
	return &write{done: make(chan struct{}), localOnly: opts.LocalOnly, header: format.Header{
		Location: format.Location{Run: j.group.Term.Run}, Rank: j.cfg.Rank, World: j.cfg.World, Step: step,
		Keep: !opts.LocalOnly && (milestone || opts.Pin != ""),
	}}
}

// begin counts a call, and gives its save an id. Around a repeated call it waits a
// moment for the ranks to compare their counts, so that their ids stay equal.
func (j *Job) begin(ctx context.Context, w *write) {
	j.mu.Lock()
	previous := j.lastCall
	j.lastCall = w
	j.mu.Unlock()
	if previous != nil && previous.isDone() {
		w.earlier, w.earlierLabel = previous.digest, previous.label()
	}
	repeat := j.compare(ctx, w, previous)
	if previous != nil && previous.header.Step != w.header.Step && j.ledger.HasUncountedCall() {
		j.compareCounts(ctx)
	}
	w.ticket = j.ledger.Begin(drain.Call{Step: w.header.Step, LocalOnly: w.localOnly, Keep: w.header.Keep, Pin: w.labels.Pin, Repeat: repeat})
	w.header.ID = w.ticket.ID
	if w.ticket.Follows && repeat == drain.NoRepeat {
		j.compareCounts(ctx)
	}
}

func (j *Job) compareCounts(ctx context.Context) {
	if j.cfg.World > 1 {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		j.drainer.Refresh()(ctx)
	}
}

func (j *Job) lastWrite() *write {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.writing
}

func (w *write) isDone() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *write) wait(ctx context.Context) error {
	if w == nil || w.isDone() {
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
	case opts.Mode > ModeBorrow:
		return fmt.Errorf("%d is not a Mode", opts.Mode)
	case opts.LocalOnly && (j.cfg.Spool == "" || opts.Pin != ""):
		return errors.New("a local-only save needs a Spool, and cannot be pinned")
	}
	if w.labels, err = newLabels(opts.Metadata, opts.Metrics, opts.Pin); err != nil {
		return err
	}
	w.state, err = j.pack(state)
	if err == nil && opts.Mode == ModeCopy {
		j.arena, err = w.state.Capture(ctx, j.arena)
	}
	return err
}

func (j *Job) pack(state shard.State) (*pack.State, error) {
	return pack.New(state, pack.Options{Rank: j.cfg.Rank, World: j.cfg.World, ChunkSize: j.node.chunkSize, CheckReplicas: j.cfg.CheckReplicas})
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

// write leaves the state's digest behind, even if it fails.
func (j *Job) write(ctx context.Context, w *write) (err error) {
	switch {
	case w.ticket.Written:
	case j.drainer.Spool == nil:
		err = w.pour(ctx, func(feed *pack.Feed) error { return j.drainer.Uploader.Upload(ctx, feed, j.ledger.Base(feed.ID)) })
	default:
		err = j.writeToSpool(ctx, w)
	}
	if w.digest == nil {
		w.digest = j.readDigest(ctx, w.state) // while the buffers are still ours
	}
	return err
}

// pour makes one try at writing the state.
func (w *write) pour(ctx context.Context, into func(*pack.Feed) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	feed, err := w.state.Feed(ctx, w.header, w.labels)
	if err != nil {
		return err
	}
	feed.BeforeSeal = func() {
		w.digest = digestOf(feed, true)
		feed.Info.Call = w.label()
	}
	err = into(feed)
	w.size = feed.Info.Size
	return err
}

// writeToSpool outlasts the disk's passing errors, and gives up the spool's caches
// if it is full.
func (j *Job) writeToSpool(ctx context.Context, w *write) error {
	patient, cancel := wait.Limit(ctx, j.cfg.DrainTimeout)
	retired, err := j.drainer.MakeRoom(patient, j.cfg.SpoolSaves, j.cfg.BlockWhenFull)
	cancel()
	if err != nil {
		return err
	}
	backoff := wait.Backoff{Min: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	for waited := time.Duration(0); ; {
		began := time.Now()
		err := w.pour(ctx, func(feed *pack.Feed) error { return j.drainer.Spool.Write(ctx, feed, j.buffers, retired) })
		again := false
		switch {
		case err == nil || ctx.Err() != nil || fault.IsCallback(err):
		case errors.Is(err, ErrNoSpace):
			again = j.drainer.Sweep(spool.Cached)
		case fault.Classify(err) == fault.Passing && waited < wait.Briefly && w.state.Repeatable():
			again = wait.Sleep(ctx, backoff.Next()) == nil
		}
		if !again || !w.state.Repeatable() {
			return err
		}
		waited += time.Since(began)
	}
}

func (j *Job) finish(w *write, err error) {
	if !w.ticket.Written {
		j.ledger.Finish(w.ticket, w.size, err)
	}
	if err == nil {
		j.node.log.Debug("save written", "id", w.header.ID, "step", w.header.Step, "bytes", w.size)
	} else {
		w.err = fmt.Errorf("save %s: %w", w.header.ID, err)
		w.erred.Store(true)
	}
	w.state = nil
	close(w.done)
	if j.drainer.Spool == nil || err != nil {
		j.drainer.Poke()
	}
}
