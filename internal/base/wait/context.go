package wait

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

// Limit returns a context that ends after d, with a cause that matches
// [fault.ErrTimeout] and says how long d was.
func Limit(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d, timeout(d))
}

type timeout time.Duration

func (t timeout) Error() string { return "timed out after " + time.Duration(t).String() }
func (timeout) Unwrap() error   { return fault.ErrTimeout }

// Detach returns a context that ends three seconds from now, whether or not ctx has
// ended. It is for one last request, which reports or explains the failure of the
// work that ctx covered.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}
