package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestDetachOutlivesItsParentButNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, end := context.WithCancel(t.Context())
		end()
		ctx, cancel := Detach(parent)
		defer cancel()
		if err := Sleep(ctx, time.Second); err != nil {
			t.Errorf("it ended with its parent: %v", err)
		}
		if Sleep(ctx, time.Minute) == nil {
			t.Error("it did not end")
		}
	})
}
