package main

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// failure is an error on its way to Python, or back.
type failure struct {
	Text  string
	Kinds []string // the names of the exceptions that it is an instance of
}

// kinds has the errors that each of Python's exceptions stands for.
func kinds() map[string][]error {
	return map[string][]error{
		"AbandonedError":    {checkpoint.ErrAbandoned},
		"ArchivedError":     {checkpoint.ErrArchived},
		"BusyError":         {checkpoint.ErrBusy},
		"ClosedError":       {checkpoint.ErrClosed},
		"CorruptError":      {checkpoint.ErrCorrupt},
		"DeniedError":       {tier.ErrDenied, fs.ErrPermission},
		"FencedError":       {checkpoint.ErrFenced},
		"GoneError":         {checkpoint.ErrGone},
		"InvalidStateError": {shard.ErrInvalid},
		"LostCatalogError":  {checkpoint.ErrLostCatalog},
		"MismatchError":     {shard.ErrMismatch},
		"NewerFormatError":  {checkpoint.ErrNewerFormat},
		"NoSpaceError":      {checkpoint.ErrNoSpace},
		"NotFoundError":     {checkpoint.ErrNotFound},
		"NotRestoredError":  {checkpoint.ErrNotRestored},
		"OtherRunError":     {checkpoint.ErrOtherRun},
		"PeerError":         {checkpoint.ErrPeer},
		"RefusedError":      {checkpoint.ErrRefused},
		"SalvageError":      {checkpoint.ErrSalvage},
		"SpoolFullError":    {checkpoint.ErrSpoolFull},
		"StalledError":      {checkpoint.ErrStalled},
		"TimedOutError":     {checkpoint.ErrTimeout},
		"UnprotectedError":  {checkpoint.ErrUnprotected},
		"UnusableError":     {tier.ErrUnusable},
	}
}

func newFailure(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error(), Kinds: []string{}}
	for kind, sentinels := range kinds() {
		if slices.ContainsFunc(sentinels, func(sentinel error) bool { return errors.Is(err, sentinel) }) {
			f.Kinds = append(f.Kinds, kind)
		}
	}
	slices.Sort(f.Kinds)
	return f
}

// err returns nil for no failure, which a nil *failure in an interface would not be.
func (f *failure) err() error {
	if f == nil {
		return nil
	}
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Unwrap() (sentinels []error) {
	for _, kind := range f.Kinds {
		sentinels = append(sentinels, kinds()[kind]...)
	}
	return sentinels
}
