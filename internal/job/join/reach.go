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
// The error is that of the last call.
func (m *Member) reach(ctx context.Context, call func() (*catalog.Catalog, error)) (cat *catalog.Catalog, err error) {
	_ = wait.Retry(ctx, wait.Patiently, func() error {
		cat, err = call()
		if errors.Is(err, fault.ErrBusy) || fault.Persistent(err) && !errors.Is(err, fault.ErrNoToken) {
			return nil
		}
		if err != nil && ctx.Err() == nil {
			m.Logger.Warn("failed to reach the store", "error", err)
		}
		return err
	})
	return cat, err
}
