package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

type callbackError struct{ error }

func (e callbackError) Unwrap() error { return e.error }

// Callback marks an error, or nil, as coming from a function of the caller's,
// such as a stream or a device. Whatever it wraps, it says nothing about a store,
// a disk or a save, and Cairn does not try the function again.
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

// Guard calls f, and returns a panic in it as an error with the stack. It is for
// Cairn's own goroutines, where the caller could not recover from a panic in one
// of their functions.
func Guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = Callback(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
		}
	}()
	return f()
}
