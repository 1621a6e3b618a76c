package doctor_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/cli/doctor"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

func failures(t *testing.T, checks []doctor.Check) (names []string) {
	t.Helper()
	for _, c := range checks {
		if c.Result == doctor.Failed {
			names = append(names, c.Name)
			if c.Fix == "" {
				t.Errorf("%s failed without a fix", c.Name)
			}
		}
	}
	return names
}

func TestStoreThatAnswersWrongly(t *testing.T) {
	type request = func(context.Context) error
	hiding := func(kind error) func(context.Context, request) error {
		return func(ctx context.Context, do request) error {
			if err := do(ctx); !errors.Is(err, kind) {
				return err
			}
			return nil
		}
	}
	nothing := func(context.Context, request) error { return nil }
	for check, lie := range map[string]struct {
		op     string
		answer func(context.Context, request) error
	}{
		"create_only": {memstore.OpCreate, hiding(tier.ErrExists)},
		"swap":        {memstore.OpSwap, hiding(tier.ErrConflict)},
		"list":        {memstore.OpList, nothing},
		"delete":      {memstore.OpRemove, nothing},
	} {
		store := memstore.Intercept(memstore.New(), func(ctx context.Context, op memstore.Op, do request) error {
			if op.Kind == lie.op {
				return lie.answer(ctx, do)
			}
			return do(ctx)
		})
		if got := failures(t, doctor.Run(t.Context(), doctor.Config{Store: store, Size: 100})); !slices.Equal(got, []string{check}) {
			t.Errorf("the failures are %v, want only %s", got, check)
		}
	}
}

// The interrupt comes during each request in turn. That request lands a second
// later, whether or not its sender has waited for it.
func TestInterruptLeavesNothing(t *testing.T) {
	for at, done := int64(1), false; !done; at++ {
		synctest.Test(t, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			var requests atomic.Int64
			store := memstore.New()
			slow := memstore.Intercept(store, func(ctx context.Context, _ memstore.Op, do func(context.Context) error) error {
				if requests.Add(1) != at {
					return errors.Join(ctx.Err(), do(ctx))
				}
				interrupt()
				landed := make(chan error, 1)
				time.AfterFunc(time.Second, func() { landed <- do(context.Background()) })
				select {
				case err := <-landed:
					return err
				case <-ctx.Done():
					return ctx.Err()
				}
			})
			checks := doctor.Run(ctx, doctor.Config{Store: slow, Size: 100})
			time.Sleep(time.Minute)
			if left, err := object.List(t.Context(), store, ""); err != nil || len(left) > 0 {
				t.Errorf("an interrupt at request %d left %v, %v", at, left, err)
			}
			if got := failures(t, checks); got != nil {
				t.Errorf("an interrupt at request %d reads as a failure of %v", at, got)
			}
			done = requests.Load() < at
		})
	}
}
