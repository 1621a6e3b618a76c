package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

type callbackError struct{ error }

func (e callbackError) Unwrap() error { return e.error }

// Callback marks an error as coming from a function that the caller supplied, such as
// that of a stream or a device. Nil stays nil. A marked error is [Final] whatever it
// wraps: it says nothing about a store, a disk or a save, and Cairn does not call the
// function again.
func Callback(err error) error {
	if err == nil {
		return nil
	}
	return callbackError{err}
}

// IsCallback reports whether err has been marked by [Callback].
func IsCallback(err error) bool {
	_, ok := errors.AsType[callbackError](err)
	return ok
}

// Guard calls f, and turns a panic in it into a [Callback] error that has the stack.
// It is for running the caller's functions on Cairn's own goroutines, where the caller
// has no way to recover.
func Guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = Callback(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
		}
	}()
	return f()
}
