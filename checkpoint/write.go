package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/limit"
	"github.com/cairnckpt/cairn/internal/pack"
	"github.com/cairnckpt/cairn/internal/wait"
	"github.com/cairnckpt/cairn/shard"
)

// write is the writing of one save to the spool or the store.
type write struct {
	header    format.Header
	localOnly bool
	labels    format.Labels
	state     *pack.State
	size      int64

	fingerprint *format.Sum // of the state, unless it could not be read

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

func (j *Job) write(ctx context.Context, w *write) error {
	repeatable := false // a stream may not give the same bytes twice
	into := func(write func(*pack.Feed) error) error {
		feed, err := w.state.Feed(ctx, w.header, w.labels)
		if err == nil {
			err = write(feed)
			w.size, repeatable = feed.Info.Size, !feed.HasStreams()
		}
		if err == nil {
			w.fingerprint = new(feed.Fingerprint())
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
		if freed, _ := j.drainer.Free(true); freed && repeatable { // they were only caches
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
		w.fingerprint = j.fingerprint(w.state) // while the buffers are still ours
	}
	w.state = nil
	close(w.done)
	if direct {
		j.drainer.Poke()
	}
}
