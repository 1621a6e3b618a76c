package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

const (
	// readerPinLife is how long the pin of a reader that has died goes on protecting a
	// checkpoint. A live reader renews its pin three times in that time.
	readerPinLife = 15 * time.Minute
	// courtesyTimeout bounds a write to the catalog that reading can do without, such as
	// taking a pin or recording an access.
	courtesyTimeout = 10 * time.Second
)

// reader holds a pin on a checkpoint while a [Snapshot] loads from it, so that it is not
// pruned meanwhile. If the catalog cannot be written, it reads without a pin. The methods
// acquire and release do nothing on a nil reader.
type reader struct {
	run *Run
	id  format.ID

	mu           sync.Mutex
	held         bool
	closed       bool
	writable     bool               // an update of the catalog has succeeded
	pin          string             // the name of this reader's pin
	stopRenewing context.CancelFunc // nil until the renewals have started
	renewer      sync.WaitGroup
}

// acquire makes sure that the checkpoint can still be read, takes the pin and records the
// access. Once it has succeeded, later calls do nothing.
func (r *reader) acquire(ctx context.Context) error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return ErrClosed
	}
	if r.held {
		return nil
	}
	if r.pin == "" {
		r.pin = catalog.ReaderPin + uuid.NewString()[:8]
	}
	cat, err := r.pinOrLoad(ctx)
	if err != nil {
		return err
	}
	row := cat.Row(r.id)
	if row == nil {
		return r.gone()
	}
	if row.Archived() {
		return row.CheckRestorable()
	}
	r.held = true
	if r.writable {
		r.startRenewing(ctx)
	}
	return nil
}

// startRenewing renews the pin in the background until release. A reader that has no pin
// yet, because too many others had one, tries for one at each renewal.
func (r *reader) startRenewing(ctx context.Context) {
	ctx, r.stopRenewing = context.WithCancel(context.WithoutCancel(ctx))
	r.renewer.Go(func() {
		for wait.Sleep(ctx, readerPinLife/3) == nil {
			_, _ = r.pinOrLoad(ctx) // the next renewal may succeed before the pin expires
		}
	})
}

// pinOrLoad takes or renews the pin if it can, and returns the current catalog either way.
func (r *reader) pinOrLoad(ctx context.Context) (*catalog.Catalog, error) {
	if !r.run.opts.ReadOnly {
		limited, cancel := context.WithTimeout(ctx, courtesyTimeout)
		defer cancel()
		cat, err := catalog.Update(limited, r.run.store, func(cat *catalog.Catalog) error {
			if cat.IsStray() { // The next copy by the same tool would find a second catalog in its way.
				return errors.New("the store is a copy that nothing has written to")
			}
			now := time.Now().UTC()
			return cat.PinForReader(r.id, catalog.Mark{Name: r.pin, Expires: now.Add(readerPinLife)}, now)
		})
		if err == nil {
			r.writable = true
			return cat, nil
		}
		r.run.log.Info("reading without a pin", "id", r.id, "error", err)
	}
	return catalog.Load(ctx, r.run.store)
}

// release stops the renewals and removes the pin.
func (r *reader) release() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.stopRenewing == nil {
		return nil
	}
	r.stopRenewing()
	r.renewer.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
	defer cancel()
	_, err := catalog.Update(ctx, r.run.store, func(cat *catalog.Catalog) error {
		cat.Unpin(r.id, r.pin)
		return nil
	})
	return err
}

// confirmDamage returns damage if the checkpoint is still listed, and [ErrGone] if it is
// not. In that case its objects are missing only because it has been pruned.
func (r *reader) confirmDamage(ctx context.Context, damage error) error {
	cat, err := catalog.Load(ctx, r.run.store)
	switch {
	case err != nil:
		return err
	case cat.Row(r.id) == nil:
		return r.gone()
	}
	return damage
}

func (r *reader) gone() error {
	return fmt.Errorf("%w: %s; pin it first", ErrGone, r.id)
}
