// Package fault holds the errors that callers tell apart, and says what each
// means for the work that met it. Package checkpoint exports and documents them.
package fault

import "errors"

// The kinds of failure.
var (
	ErrAbandoned   = errors.New("save was not committed")
	ErrBusy        = errors.New("a job may be running on this store")
	ErrClosed      = errors.New("already closed")
	ErrCorrupt     = errors.New("corrupt")
	ErrFenced      = errors.New("this job has been replaced")
	ErrGone        = errors.New("checkpoint was removed while it was being read")
	ErrIncomplete  = errors.New("a shard is missing")
	ErrLostCatalog = errors.New("the catalog is lost or damaged")
	ErrNewerFormat = errors.New("written by a newer version of Cairn")
	ErrNotFound    = errors.New("no such checkpoint")
	ErrNotRestored = errors.New("the run has checkpoints and this job has not restored")
	ErrPeer        = errors.New("another rank failed")
	ErrProtected   = errors.New("checkpoint is protected")
	ErrRefused     = errors.New("the ranks' saves do not fit together")
	ErrSalvage     = errors.New("a save that the last job left could not be committed")
	ErrSpoolFull   = errors.New("the spool is full of saves that must be kept")
	ErrStalled     = errors.New("nothing is committing")
	ErrTimeout     = errors.New("timed out")
)
