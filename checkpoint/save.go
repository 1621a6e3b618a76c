package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/session"
	"github.com/cairnckpt/cairn/shard"
)

// Mode says for how long a save uses the caller's buffers.
type Mode uint8

const (
	// ModeSync writes the state and syncs it before returning. The buffers are free,
	// and the save survives a crash of the process, when the call returns.
	ModeSync Mode = iota
	// ModeCopy copies the state to memory that the job keeps for the purpose, and
	// writes it in the background. The buffers are free when the call returns.
	// It needs as much memory again as the state: see [Job.Prepare].
	ModeCopy
	// ModeBorrow returns at once and writes from the caller's buffers in the
	// background. Until [Job.WaitLocal] returns, tensors and streams may be read
	// but not changed: run the forward and backward pass, wait, then step the
	// optimiser. Scalars, JSON and binary values are copied before the call returns.
	// [Config.CheckBorrowed] finds a loop that does not wait.
	ModeBorrow
)

func (m Mode) check() error {
	if m > ModeBorrow {
		return fmt.Errorf("%d is not a Mode", m)
	}
	return nil
}

// SaveOptions are the settings of one save. LocalOnly and Pin must be the same
// on every rank.
type SaveOptions struct {
	Mode Mode
	// LocalOnly leaves the save in the spool. It is uploaded only if it is the
	// newest when the job restores or is told to stop, or when the next job joins,
	// whether this one crashed or closed.
	LocalOnly bool
	// Pin pins the checkpoint under this name as it commits, which keeps it from being
	// pruned. Such a save is never dropped from a full spool.
	Pin string
	// Metrics are for retention's Best rule and for listings. Metadata comes back
	// from [Snapshot.Metadata]. The maps of all ranks are merged, and where they
	// disagree the lowest rank's value stands.
	Metrics  map[string]float64
	Metadata map[string]string
}

// Prepare makes the job's first save as fast as later ones, by getting a file in the spool ready
// in the background, and memory too for [ModeCopy]. It looks only at the sizes of the state's
// tensors, and keeps nothing of them: what is wrong with the state shows in Save. A save that comes
// sooner uses as much as is ready. The file ends in .blank, and takes the room that the save will.
// A shard of under 16 MiB needs none.
//
// [Job.Restore] prepares a file by itself, for what this rank has loaded, or else for the state
// that it was given. So call Prepare, after restoring, if the job saves with ModeCopy, if it will
// save more than it has loaded, or if it has begun in another way. It need not be
// called on every rank. Like Save, it first waits for a save that is still being written.
func (j *Job) Prepare(ctx context.Context, state shard.State, mode Mode) error {
	if err := mode.check(); err != nil {
		return fmt.Errorf("prepare: %w", err)
	}
	current, err := j.sessions.settled(ctx)
	if err == nil {
		err = current.Prepare(ctx, state, mode == ModeCopy)
	}
	if err != nil {
		return fmt.Errorf("prepare: %w", err)
	}
	return nil
}

// Save writes this rank's state to the spool, or to the store if there is no
// spool, and returns when it is synced. The caller's buffers are then free. The
// save commits in the background once every rank has made it.
//
// A nil error does not promise that the save will commit. It is skipped if another
// rank fails to make it, or if the store falls so far behind that the spool fills
// with newer saves. [Job.Wait] says what became of a save.
//
// Any step may be saved, again or out of order; the last to commit is the latest.
//
// Save also reports what has gone wrong in the background: [ErrRefused] for an
// earlier save, or [ErrStalled]. This save has then still been made.
//
// After any error but [ErrFenced] the job is usable. Keep the ranks' calls the same:
// go on to a later step, or save this step again on all ranks. A rank whose call
// failed may also repeat that call alone, with the same state. Shards of different
// states never commit together, so at worst that step's save is lost. For a moment
// after such a repeat, Save may give this rank a lower id than it gives the others.
// [Job.Wait] takes the id that this rank was given.
func (j *Job) Save(ctx context.Context, step int64, state shard.State) (ID, error) {
	return j.SaveWith(ctx, step, state, SaveOptions{})
}

// SaveWith is [Job.Save] with options. It first waits for a save that is still
// being written in the background, and reports that save's failure if
// [Job.WaitLocal] has not. With [ModeBorrow], the buffers may be in use even when
// it returns an error, so always call WaitLocal before changing them.
func (j *Job) SaveWith(ctx context.Context, step int64, state shard.State, opts SaveOptions) (ID, error) {
	start := time.Now()
	req := session.Request{Step: step, State: state, LocalOnly: opts.LocalOnly, Background: opts.Mode != ModeSync, Copy: opts.Mode == ModeCopy}
	req.Labels, req.Invalid = newLabels(opts.Metadata, opts.Metrics, opts.Pin)
	switch {
	case opts.Mode.check() != nil:
		req.Invalid = opts.Mode.check()
	case opts.LocalOnly && (j.cfg.Spool == "" || opts.Pin != ""):
		req.Invalid = errors.New("a local-only save needs a Spool, and cannot be pinned")
	}
	var id format.ID
	current, err := j.sessions.settled(ctx)
	if err == nil {
		id, err = current.Save(ctx, req)
	}
	if id != (format.ID{}) {
		j.stalls.add(time.Since(start))
	}
	if err != nil {
		return ID(id), fmt.Errorf("save step %d: %w", step, err)
	}
	return ID(id), nil
}

// WaitLocal waits until the last save is synced to the spool, or to the store if
// there is no spool, and returns its error unless an earlier call has. The buffers
// of a [ModeBorrow] save are then free, even if the save failed. They are not free
// if WaitLocal returns because ctx has ended.
func (j *Job) WaitLocal(ctx context.Context) error {
	start := time.Now()
	ended, err := j.session().WaitLocal(ctx)
	if ended {
		j.stalls.extend(time.Since(start))
	}
	return err
}

// Wait returns nil once a save has committed, and so would survive the loss of
// every node. It gives [ErrAbandoned] for one that was skipped, failed on some
// rank or is local-only, [ErrPeer] if another rank has closed before it could
// commit, and [ErrStalled] after [Config.CommitTimeout]. It need not be called on
// every rank, or at all.
//
// Waiting for a save that has failed gives it up: at once if it failed on this
// rank, and otherwise unless that rank repeats it within a few seconds.
//
// After [Job.Rollback], it gives ErrAbandoned for any earlier save that is no longer a checkpoint.
func (j *Job) Wait(ctx context.Context, id ID) error {
	return j.sessions.await(ctx, id, (*session.Session).Wait)
}
