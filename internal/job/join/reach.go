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
func (m *Member) reach(ctx context.Context, call func() (*catalog.Catalog, error)) (*catalog.Catalog, error) {
	var cat *catalog.Catalog
	var mistake error
	err := wait.Retry(ctx, wait.Patiently, func() (err error) {
		cat, err = call()
		switch {
		case errors.Is(err, fault.ErrBusy), fault.Persistent(err) && !errors.Is(err, fault.ErrNoToken):
			mistake = err
			return nil
		case err != nil && ctx.Err() == nil:
			m.Logger.Warn("failed to reach the store", "error", err)
		}
		return err
	})
	return cat, errors.Join(mistake, err)
}

// withCause adds to an error why ctx has ended, if it has.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return errors.Join(err, cause)
	}
	return err
}
