// Package fault holds the errors that callers tell apart, and is the one place that
// decides what an error means for the work that met it.
//
// [Classify] puts every error in a [Class]. A passing error is tried again. A blocked
// one lasts until a person mends its cause. A bad save can never commit, though other
// saves may. A final error ends the work.
//
// [Remote] carries an error to another rank without losing what it matches, and
// [Callback] marks one that came from the caller's own code.
package fault

import (
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/tier"
)

// The sentinel errors. Package checkpoint exports and documents those that reach a user.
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
	ErrOtherRun    = errors.New("the store holds another run")
	ErrPeer        = errors.New("another rank failed")
	ErrProtected   = errors.New("checkpoint is protected")
	ErrRefused     = errors.New("the ranks' saves do not fit together")
	ErrSalvage     = errors.New("a save that the last job left could not be committed")
	ErrSpoolFull   = errors.New("the spool is full of saves that must be kept")
	ErrStalled     = errors.New("nothing is committing")
	ErrStopped     = errors.New("training was told to stop")
	ErrTimeout     = errors.New("timed out")
	ErrUnprotected = errors.New("the save would not survive the loss of a node")
	ErrUploadLost  = errors.New("the upload must be made again")
)

// ErrNoToken is a denial that may not be one: a credential has never given a token, and has not
// said why. A machine with no identity looks just like one whose metadata service is busy.
var ErrNoToken = fmt.Errorf("%w", tier.ErrDenied)
