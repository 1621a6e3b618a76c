package wait

import (
	"context"
	"time"
)

// Finished calls block on a goroutine of its own, and reports whether it returned before
// ctx ended or within the grace after that. If it did not, the goroutine is left behind.
// That is the only way past a call that cannot be cancelled, such as a read of a hung device.
func Finished(ctx context.Context, grace time.Duration, block func()) bool {
	returned := make(chan struct{})
	go func() {
		block()
		close(returned)
	}()
	select {
	case <-returned:
		return true
	case <-ctx.Done():
	}
	select {
	case <-returned:
		return true
	case <-time.After(grace):
		return false
	}
}
