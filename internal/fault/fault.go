// Package fault holds the errors that callers tell apart. Package checkpoint
// exports and documents them.
package fault

import (
	"errors"

	"github.com/cairnckpt/cairn/tier"
)

// The kinds of failure.
var (
	ErrAbandoned   = errors.New("save was not committed")
	ErrBusy        = errors.New("a job may be running on this store")
	ErrClosed      = errors.New("already closed")
	ErrCorrupt     = errors.New("corrupt")
	ErrFenced      = errors.New("this job has been replaced")
	ErrGone        = errors.New("checkpoint was removed while it was being read")
	ErrLostCatalog = errors.New("the catalog is lost or damaged")
	ErrNewerFormat = errors.New("written by a newer version of Cairn")
	ErrNotFound    = errors.New("no such checkpoint")
	ErrNotRestored = errors.New("the run has checkpoints and this job has not restored")
	ErrPeer        = errors.New("another rank failed")
	ErrProtected   = errors.New("checkpoint is protected")
	ErrRefused     = errors.New("the ranks' saves do not fit together")
	ErrSpoolFull   = errors.New("the spool is full of saves that must be kept")
	ErrStalled     = errors.New("nothing is committing")
	ErrTimeout     = errors.New("timed out")
)

// Lasting reports whether err will come again until somebody mends its cause,
// so that a caller who is waiting should hear of it now.
func Lasting(err error) bool {
	for _, kind := range []error{
		tier.ErrDenied, tier.ErrUnusable, tier.ErrArchived, tier.ErrBadName,
		ErrCorrupt, ErrFenced, ErrLostCatalog, ErrNewerFormat,
	} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}
