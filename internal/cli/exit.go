package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier"
)

// The exit codes. Scripts depend on them, so their meanings never change.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitDamaged     = 4
	exitDenied      = 5
	exitRefused     = 6
	exitArchived    = 7
	exitInterrupted = 130
)

const exitHelp = `Exit codes:
    0  success
    1  any failure not listed here
    2  the command line is wrong
    3  no such run, checkpoint, value, pin or tag
    4  a checkpoint or the catalog is damaged
    5  the store denies access, or is not set up
    6  refused: it is protected, a job may be running, or the file exists
    7  the checkpoint is archived
  130  interrupted`

var (
	errNoRun   = errors.New("no run")   // nothing was ever saved to a store
	errNoValue = errors.New("no value") // a checkpoint lacks the name
)

// usageError is a fault in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	for _, kind := range []struct {
		err  error
		code int
	}{
		{checkpoint.ErrCorrupt, exitDamaged},
		{checkpoint.ErrLostCatalog, exitDamaged},
		{checkpoint.ErrArchived, exitArchived},
		{errNoRun, exitNotFound},
		{errNoValue, exitNotFound},
		{checkpoint.ErrNotFound, exitNotFound},
		{checkpoint.ErrGone, exitNotFound},
		{tier.ErrDenied, exitDenied},
		{tier.ErrUnusable, exitDenied},
		{checkpoint.ErrProtected, exitRefused},
		{checkpoint.ErrBusy, exitRefused},
		{fs.ErrExist, exitRefused},
	} {
		if errors.Is(err, kind.err) {
			return kind.code
		}
	}
	return exitFailed
}
