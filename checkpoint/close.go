package checkpoint

import (
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/job/session"
)

// Close waits for the last save that is not local-only, and returns nil only if
// it committed. Then it stops the background work. It takes no context, since a
// trainer's is often cancelled by now, and waits for [Config.DrainTimeout] at
// most: [Job.Abort] ends it sooner. It does not wait for a save that is known to
// have failed on some rank. What has not committed stays in the spool for the
// next Join. If that is the job's newest work, [Stats.Warnings] says so.
//
// If a device or a stream hangs, Close leaves that call behind. The buffers of a
// [ModeBorrow] save are then free only once [Job.WaitLocal] has returned.
func (j *Job) Close() error {
	_, err := j.close()
	// This is outside j.close, because OnProgress may call Abort, which waits for that.
	due := j.progressDue.Swap(false)
	if due && j.cfg.OnProgress != nil {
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
	_ = j.Close() // A later Close returns the error.
}

func (j *Job) shutDown() error {
	ctx, cancel := wait.Limit(j.unaborted, j.cfg.DrainTimeout)
	defer cancel()
	// If a rollback is under way and outlasts ctx, halt ends it.
	if _, release, err := j.sessions.hold(ctx); err == nil {
		defer release()
	}
	err := j.session().Close(ctx)
	j.progressDue.Store(wait.Finished(ctx, session.PartingTime, j.halt))
	if err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return nil
}

// halt stops the job's own goroutines, and waits for them.
func (j *Job) halt() {
	j.end(ErrClosed)
	j.background.Wait()
}
