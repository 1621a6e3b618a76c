package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// partingTime bounds each of the things that a job does once its time to close is up.
const partingTime = time.Second

// Close waits for the last save that is not local-only, and returns nil only if
// it committed. Then it stops the background work. It takes no context, since a
// trainer's is often cancelled by now, and waits for [Config.DrainTimeout] at
// most: [Job.Abort] ends it sooner. It does not wait for a save that is known to
// have failed on some rank. What has not committed stays in the spool for the
// next Join.
//
// If a device or a stream hangs, Close leaves that call behind, and borrowed
// buffers are free only once [Job.WaitLocal] has returned.
func (j *Job) Close() error {
	err := j.close()
	// This is outside close, since the function may call Abort.
	if j.cfg.OnProgress != nil && j.progressDue.CompareAndSwap(true, false) {
		j.cfg.OnProgress(j.Stats())
	}
	return err
}

// Abort ends the job at once, as a crash would, but tells the other ranks so that
// they do not wait for it. It waits for no write, upload or commit. Saves that
// were synced stay in the spool, and the next Join salvages them.
//
// Calls that are in progress, Close among them, return [ErrClosed]. A later Close
// returns at once, with nil only if there was nothing left to commit.
func (j *Job) Abort() {
	j.abort(ErrClosed)
	_ = j.Close() // a later Close returns it
}

func (j *Job) shutDown() error {
	ctx, cancel := wait.Limit(j.unaborted, j.cfg.DrainTimeout)
	defer cancel()
	release, err := j.takeTurn(ctx)
	switch {
	case err == nil:
		defer release()
		err = errors.Join(j.lastWrite().takeError(), j.drainer.Flush(ctx))
		if err == nil && j.janitor != nil {
			err = j.signOff(ctx)
		}
	case errors.Is(err, ErrTimeout):
		err = fmt.Errorf("a Save or a Restore has not ended; a device, a stream or the disk may have hung: %w", err)
	case j.ledger.Uncommitted():
		err = fmt.Errorf("the job was aborted before its last save had committed: %w", err)
	default:
		err = nil
	}

	j.end(ErrClosed)
	stopped := j.awaitBackground(ctx)
	j.leave()
	if release != nil {
		j.arena = nil
	}
	if release != nil && stopped && j.drainer.Spool != nil {
		j.drainer.Sweep(spool.Reusable)
	}
	j.progressDue.Store(stopped)
	if err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return nil
}

// awaitBackground reports whether the background work has stopped. What is stuck
// in a call that cannot be cancelled is left behind shortly after ctx ends.
func (j *Job) awaitBackground(ctx context.Context) bool {
	stopped := make(chan struct{})
	go func() {
		j.awaitStopped()
		close(stopped)
	}()
	select {
	case <-stopped:
		return true
	case <-ctx.Done():
	}
	select {
	case <-stopped:
		return true
	case <-time.After(partingTime):
		return false
	}
}

func (j *Job) awaitStopped() {
	j.background.Wait()
	if w := j.lastWrite(); w != nil {
		<-w.done
	}
}

// leave tells the other ranks not to wait for this one.
func (j *Job) leave() {
	if errors.Is(j.ledger.Err(), ErrFenced) {
		return
	}
	limit := 3 * partingTime
	if j.unaborted.Err() != nil {
		limit = partingTime
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(j.life), limit)
	defer cancel()
	j.drainer.Leave(ctx)
	j.pacer.Leave(ctx)
}

// signOff is rank 0's last work. The saves are safe by now, so only a fence is
// an error.
func (j *Job) signOff(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var err error
	if j.ledger.Idle() {
		_, err = catalog.Update(ctx, j.cfg.Store, func(c *catalog.Catalog) error { return c.Close(j.group.Term) })
	} else {
		j.drainer.Refresh()(ctx)
		err = j.ledger.Err()
	}
	if errors.Is(err, ErrFenced) {
		return err
	}
	if err != nil {
		j.node.log.Warn("failed to mark the run as closed", "error", err)
	}
	j.janitor.CatchUp(ctx)
	return nil
}
