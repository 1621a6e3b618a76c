package checkpoint

import (
	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/tier"
)

// Errors to test for with errors.Is. A bad state gives shard.ErrInvalid or
// shard.ErrMismatch, and a store's own failures are those of package tier.
var (
	// ErrFenced means that a later launch, or a command such as a rollback, has taken over the run.
	// This job can commit nothing more, and should exit.
	ErrFenced = fault.ErrFenced
	// ErrTimeout means that ranks or the store did not answer in time. The
	// message names the missing ranks.
	ErrTimeout = fault.ErrTimeout
	// ErrPeer means that the call failed because of another rank. If that rank seems
	// dead, the error names it and its host, and matches [ErrTimeout] too.
	ErrPeer = fault.ErrPeer
	// ErrStalled means that saves are not committing: see [Config.CommitTimeout].
	// Wait and Close also give it for a save that needs a rank which seems dead.
	ErrStalled = fault.ErrStalled
	// ErrAbandoned means that a save will never commit, though later ones may. Wait also
	// gives it for a local-only save, which a restore, a stop or the next Join may yet commit.
	ErrAbandoned = fault.ErrAbandoned
	// ErrRefused means that the ranks' shards of a save did not fit together: a
	// gap, an overlap, replicas that differ, or calls that cannot be matched.
	ErrRefused = fault.ErrRefused
	// ErrSalvage means that Join could not commit a save that the last job left, for
	// a reason that is not the save's. It is kept for the next Join, unless it is
	// given up with [Run.Discard].
	ErrSalvage = fault.ErrSalvage
	// ErrUnprotected means that a save will not be copied to peers, and will not commit
	// either. The message says why.
	ErrUnprotected = fault.ErrUnprotected
	// ErrNotRestored means that Save was called on a run that has checkpoints,
	// before Restore or StartOver.
	ErrNotRestored = fault.ErrNotRestored
	// ErrSpoolFull means that no save in the spool may be dropped for a new one.
	ErrSpoolFull = fault.ErrSpoolFull
	// ErrNoSpace means that a disk is full. No checkpoint was harmed.
	ErrNoSpace = tier.ErrNoSpace
	// ErrStopped means that a training loop, such as [Train], was told to stop before its
	// last step, and has saved.
	ErrStopped = fault.ErrStopped
	// ErrOtherRun means that the store's run has another name than [Config.RunName].
	ErrOtherRun = fault.ErrOtherRun
	// ErrClosed means that the job or snapshot has been closed.
	ErrClosed = fault.ErrClosed

	// ErrNotFound means that the run has no such checkpoint, pin or tag. It is not
	// [tier.ErrNotFound], which is about one object.
	ErrNotFound = fault.ErrNotFound
	// ErrGone means that a checkpoint was pruned while it was being read.
	ErrGone = fault.ErrGone
	// ErrCorrupt means that stored bytes are missing or are not what was saved.
	// A failure to reach the store is never reported as this.
	ErrCorrupt = fault.ErrCorrupt
	// ErrArchived means that a checkpoint needs [Run.Rehydrate] before it is read.
	ErrArchived = tier.ErrArchived
	// ErrLostCatalog means that the run's catalog needs [Repair].
	ErrLostCatalog = fault.ErrLostCatalog
	// ErrNewerFormat means that only a newer version of Cairn can read the run,
	// or only a newer one can change it. The message says which.
	ErrNewerFormat = fault.ErrNewerFormat
	// ErrProtected means that a checkpoint is pinned, tagged or the latest. It
	// is not [tier.ErrProtected], which is about a lease or a hold on one object.
	ErrProtected = fault.ErrProtected
	// ErrBusy means that a call would stop a job that is alive, or cannot be shown to be dead.
	ErrBusy = fault.ErrBusy
)
