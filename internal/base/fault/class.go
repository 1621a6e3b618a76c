package fault

import (
	"errors"
	"io/fs"

	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// Class is what an error means for the work that met it. Of the errors that an upload or
// a commit can meet, BadSave is the one class that gives up the save.
type Class uint8

// The classes, from the mildest up. An error with several causes has the highest of
// their classes.
const (
	// Passing errors go away by themselves, so the work is tried again. Every
	// error that Cairn does not know is taken to be one.
	Passing Class = iota
	// Blocked errors last until somebody mends their cause, such as a credential
	// or a full disk. The work is kept, and whoever waits for it is told soon.
	Blocked
	// BadSave errors are about one save, which cannot commit as it is. Others may. Only
	// [ErrIncomplete] can still be mended, by a rank that has yet to upload its shard.
	BadSave
	// Final errors end the work, and say nothing against any stored save.
	Final
)

// Code names a kind of error in messages and in the catalog. Other processes
// and later versions read it, so a code is never changed or used again.
type Code string

// kind is a sentinel error, with its code and its class.
type kind struct {
	code  Code
	err   error
	class Class
}

// kinds lists every error that has a code or a class. An error that only says how a
// wait ended, such as a timeout, is Passing: it is then classified by the cause that
// it wraps, if any.
func kinds() []kind {
	return []kind{
		{"busy", ErrBusy, Passing},
		{"gone", ErrGone, Passing},
		{"not-found", ErrNotFound, Passing},
		{"peer", ErrPeer, Passing},
		{"salvage", ErrSalvage, Passing},
		{"stalled", ErrStalled, Passing},
		{"timeout", ErrTimeout, Passing},
		{"unprotected", ErrUnprotected, Passing},

		{"archived", tier.ErrArchived, Blocked},
		{"denied", tier.ErrDenied, Blocked},
		{"immutable", tier.ErrProtected, Blocked},
		{"no-space", tier.ErrNoSpace, Blocked},
		{"permission", fs.ErrPermission, Blocked},
		{"protected", ErrProtected, Blocked},
		{"spool-full", ErrSpoolFull, Blocked},
		{"unusable", tier.ErrUnusable, Blocked},

		{"abandoned", ErrAbandoned, BadSave},
		{"corrupt", ErrCorrupt, BadSave},
		{"incomplete", ErrIncomplete, BadSave},
		{"refused", ErrRefused, BadSave},

		{"bad-name", tier.ErrBadName, Final},
		{"closed", ErrClosed, Final},
		{"fenced", ErrFenced, Final},
		{"invalid", shard.ErrInvalid, Final},
		{"lost-catalog", ErrLostCatalog, Final},
		{"mismatch", shard.ErrMismatch, Final},
		{"newer-format", ErrNewerFormat, Final},
		{"not-restored", ErrNotRestored, Final},
		{"other-run", ErrOtherRun, Final},
		{"stopped", ErrStopped, Final},
	}
}

// Classify returns the class of an error. Nil is Passing.
func Classify(err error) Class {
	if err == nil {
		return Passing
	}
	if IsCallback(err) {
		return Final
	}
	class := Passing
	for _, k := range kinds() {
		if k.class > class && errors.Is(err, k.err) {
			class = k.class
		}
	}
	return class
}

// Persistent reports whether err will come again if the work is tried again now.
func Persistent(err error) bool { return Classify(err) != Passing }
