package join

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// reach repeats one of a rank's first calls on the catalog through an outage, since one unlucky
// rank would fail the whole launch. An error that will not pass is a mistake, and is returned at once.
// Only a credential that gives no token, and no reason, may be either. It gets a minute.
func (m *Member) reach(ctx context.Context, call func() (*catalog.Catalog, error)) (cat *catalog.Catalog, err error) {
	var before error
	_ = wait.Retry(ctx, wait.Patiently, func() error { // Its error is one of those two, or that of ctx.
		before = err
		cat, err = call()
		if errors.Is(err, fault.ErrBusy) || fault.Persistent(err) && !errors.Is(err, fault.ErrNoToken) {
			return nil
		}
		if err != nil && ctx.Err() == nil {
			m.Logger.Warn("failed to reach the store", "error", err)
		}
		return err
	})
	if err != nil && ctx.Err() != nil { // A call that was cut short may not say what is wrong.
		err = errors.Join(before, err)
	}
	return cat, err
}
