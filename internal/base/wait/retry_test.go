package wait

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/tier"
)

func TestUntilGoesByTheClassOfEachError(t *testing.T) {
	passing, blocked := io.ErrUnexpectedEOF, tier.ErrDenied
	for name, tc := range map[string]struct {
		patience time.Duration
		errs     []error // of each try, and the last is the one at which Until must end
	}{
		"not done yet":                  {0, []error{nil, nil, nil}},
		"passing":                       {0, []error{passing, passing, nil}},
		"bad save":                      {Forever, []error{passing, fault.ErrCorrupt}},
		"final":                         {Forever, []error{blocked, fault.ErrFenced}},
		"blocked, without patience":     {0, []error{blocked}},
		"blocked for too long":          {2 * time.Hour, []error{blocked, blocked, blocked}},
		"blocked twice, but never long": {2 * time.Hour, []error{blocked, blocked, passing, blocked, blocked, nil}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tries := 0
				err := Until(t.Context(), Backoff{Min: time.Hour, Max: time.Hour}, tc.patience, func() (bool, error) {
					if tries == len(tc.errs) {
						t.Fatal("it tried once too often")
					}
					tries++
					return tries == len(tc.errs), tc.errs[tries-1]
				})
				if tries != len(tc.errs) || !errors.Is(err, tc.errs[tries-1]) {
					t.Errorf("it ended after %d tries, with %v", tries, err)
				}
			})
		})
	}
}

func TestATimeoutKeepsTheErrorThatCausedTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := Limit(t.Context(), time.Minute)
		defer cancel()
		tries := 0
		err := Retry(ctx, Forever, func() error {
			tries++
			if tries == 1 {
				return tier.ErrDenied
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, fault.ErrTimeout) || !errors.Is(err, tier.ErrDenied) || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
