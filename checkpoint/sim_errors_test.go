package checkpoint_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier"
)

// simSlack is how long a call may take beyond its deadline, for its last words.
const simSlack = 10 * time.Second

// simErrors are the errors that faults and races can explain.
var simErrors = []struct {
	name string
	err  error
}{
	{"unprotected", checkpoint.ErrUnprotected},
	{"fenced", checkpoint.ErrFenced}, {"stalled", checkpoint.ErrStalled}, {"timeout", checkpoint.ErrTimeout},
	{"abandoned", checkpoint.ErrAbandoned}, {"peer", checkpoint.ErrPeer}, {"spool full", checkpoint.ErrSpoolFull},
	{"not found", checkpoint.ErrNotFound}, {"gone", checkpoint.ErrGone}, {"protected", checkpoint.ErrProtected},
	{"busy", checkpoint.ErrBusy}, {"corrupt", checkpoint.ErrCorrupt}, {"archived", checkpoint.ErrArchived},
	{"denied", tier.ErrDenied}, {"no space", tier.ErrNoSpace}, {"fault", errSimFault},
	{"killed", checkpoint.ErrClosed}, {"killed", context.Canceled}, {"timeout", context.DeadlineExceeded},
}

// outcome counts how a call ended, and reports whether it succeeded. A client
// that meets no faults must succeed.
func (c *simClient) outcome(call string, err error) bool {
	c.tracef("%s: %s: %v", c.name, call, err)
	if err == nil {
		c.count(call + ": ok")
		return true
	}
	name := c.nameOf(err)
	switch {
	case errors.Is(err, checkpoint.ErrLostCatalog):
		c.failf("%s: %s called a sound catalog lost: %v", c.name, call, err)
	case errors.Is(err, checkpoint.ErrRefused):
		// A repeat of a save that failed in the background shows only when it returns.
		c.checkLater(func() {
			if c.launch == nil || !c.launch.hasRepeats() {
				c.failf("%s: %s gave an error that nothing explains, as no call was repeated: %v", c.name, call, err)
			}
		})
	case errors.Is(err, checkpoint.ErrCorrupt) && call == "restore" && c.launch != nil && c.launch.hasLostDraft():
		c.count("restore: its save was deleted under it")
	case errors.Is(err, checkpoint.ErrCorrupt) && !c.store.hasRotted():
		c.failf("%s: %s gave an error that nothing explains, as nothing is corrupt: %v", c.name, call, err)
	case name == "" || name == "archived" && !c.store.hasArchived() || c.mustSucceed && !c.mayFailInCalm(call, err):
		c.failf("%s: %s gave an error that nothing explains: %v", c.name, call, err)
	default:
		c.count(call + ": " + name)
	}
	return false
}

// nameOf returns the name of an error in simErrors, or nothing.
func (c *simClient) nameOf(err error) string {
	if c.launch != nil && c.launch.isFenced() && errors.Is(err, fs.ErrNotExist) {
		return "fenced" // its successor has swept the spool under it
	}
	for _, e := range simErrors {
		if errors.Is(err, e.err) {
			return e.name
		}
	}
	if strings.Contains(err.Error(), errSimFault.Error()) {
		return "fault" // only its text survives in a message between ranks
	}
	return ""
}

// mayFailInCalm reports whether an error needs no fault of the link or the disk.
func (c *simClient) mayFailInCalm(call string, err error) bool {
	switch l := c.launch; {
	case errors.Is(err, checkpoint.ErrCorrupt) || errors.Is(err, checkpoint.ErrArchived):
		return true
	case call == "restore" && errors.Is(err, checkpoint.ErrNotFound):
		return c.store.hasOnlyRejected()
	case l == nil:
		return false
	case l.graceHasBegun() && call == "close" && errors.Is(err, checkpoint.ErrAbandoned):
		return l.cfg.Schedule.LocalEverySteps > 0 // the stop may have rushed a later, local-only save
	case l.graceHasPassed():
		return errors.Is(err, checkpoint.ErrTimeout) || errors.Is(err, checkpoint.ErrPeer)
	default:
		return l.healing && (call == "save" || call == "close")
	}
}

// checkDeadline fails the simulation if a call that has just returned took too long.
func (r *simRank) checkDeadline(call string, start time.Time, limit time.Duration) {
	if took := time.Since(start); took > limit+simSlack {
		r.failf("%s: %s outlived its deadline of %s, and took %s", r.name, call, limit, took)
	}
}

// orProgress returns the start of a call whose limit starts afresh whenever the job makes progress.
func (r *simRank) orProgress(start time.Time) time.Time {
	if moved := r.launch.moved.Load(); moved != nil && moved.After(start) {
		return *moved
	}
	return start
}

// orGrace shortens the limit of a call to the end of this rank's Grace, if it
// has been told to stop.
func (r *simRank) orGrace(start time.Time, limit time.Duration) time.Duration {
	if r.stopped.IsZero() {
		return limit
	}
	return min(limit, max(r.stopped.Add(r.launch.grace).Sub(start), 0))
}
