package main

import (
	"context"

	"github.com/cairnckpt/cairn/checkpoint"
)

// restore turns [checkpoint.Job.RestoreFunc] inside out, so that Go never calls Python. Each call to
// next returns a checkpoint for the caller to load, or else how the restore has ended.
type restore struct {
	offers   chan *snapshot
	verdicts chan error // how the caller's load of the last offer went
	offered  bool
	cancel   context.CancelFunc

	done     chan struct{}
	restored *restoredRecord // nil for a run that has no checkpoint
	err      error
}

// restore begins a restore, or a rollback if it is told where to.
func (j *job) restore(_ context.Context, c *call, args struct{ RollBackTo *which }) (any, error) {
	ctx, cancel := context.WithCancel(context.Background())
	r := &restore{offers: make(chan *snapshot), verdicts: make(chan error, 1), cancel: cancel, done: make(chan struct{})}
	c.keep(r)
	go func() {
		defer close(r.done)
		var from checkpoint.Restored
		found := true
		if args.RollBackTo == nil {
			from, found, r.err = j.job.RestoreFunc(ctx, r.offer)
		} else {
			from, r.err = j.job.RollbackFunc(ctx, args.RollBackTo.selector(), r.offer)
		}
		if found {
			r.restored = newRestoredRecord(from)
		}
	}()
	return nil, nil
}

func (r *restore) offer(ctx context.Context, s *checkpoint.Snapshot) error {
	select {
	case r.offers <- &snapshot{snapshot: s, life: ctx, end: func() error { return nil }}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err := <-r.verdicts:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type nextResult struct {
	Offer    *snapshotRecord
	Restored *restoredRecord
}

// next takes the failure, if any, of loading the last offer.
func (r *restore) next(ctx context.Context, c *call, args struct{ Failure *failure }) (any, error) {
	if r.offered {
		r.offered = false
		r.verdicts <- args.Failure.err()
	}
	select {
	case s := <-r.offers:
		r.offered = true
		c.keep(s)
		return nextResult{Offer: newSnapshotRecord(s.snapshot)}, nil
	case <-r.done:
		return nextResult{Restored: r.restored}, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *restore) release() error {
	r.cancel()
	<-r.done
	return nil
}
