package wait

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// The usual values of patience, which is how long [Until] goes on trying while its
// errors are [fault.Blocked]. Such an error may end without anybody's help: a
// credential that is being renewed, say, blocks requests only for a moment.
const (
	Briefly   = 3 * time.Second // when failing costs only a call
	Patiently = time.Minute     // when a save is waiting
	Forever   = time.Duration(math.MaxInt64)
)

// Until calls try, with delays from backoff, until it returns true and no error.
//
// After a passing error it always tries again. It returns a blocked error once every
// try for as long as patience has given one, and an error of any other class at once.
// If ctx ends, it returns the context's cause, joined with the error of the last try
// that the end of ctx did not cut short.
func Until(ctx context.Context, backoff Backoff, patience time.Duration, try func() (bool, error)) error {
	var last error
	var blockedSince time.Time
	for {
		done, err := try()
		class := fault.Classify(err)
		if class != fault.Blocked {
			blockedSince = time.Time{}
		} else if blockedSince.IsZero() {
			blockedSince = time.Now()
		}
		switch {
		case err == nil && done:
			return nil
		case class > fault.Blocked, class == fault.Blocked && time.Since(blockedSince) >= patience:
			return err
		}
		if ctx.Err() == nil {
			last = err
		}
		if err := Sleep(ctx, backoff.Next()); err != nil {
			return errors.Join(err, last)
		}
	}
}

// Retry is [Until] for a call that is done when it succeeds.
func Retry(ctx context.Context, patience time.Duration, try func() error) error {
	backoff := Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second}
	return Until(ctx, backoff, patience, func() (bool, error) { return true, try() })
}
