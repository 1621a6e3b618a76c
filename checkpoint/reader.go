package checkpoint

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

const (
	readerPinLife = 15 * time.Minute
	// mostReaderPins keeps a crowd of readers from fighting over the catalog.
	mostReaderPins = 8
	// courtesyTimeout bounds a write to the catalog that reading can do without.
	courtesyTimeout = 10 * time.Second
)

// reader keeps a checkpoint from being pruned while it is loaded, where the
// credentials allow. A nil reader does nothing.
type reader struct {
	run *Run
	id  format.ID

	mu      sync.Mutex
	held    bool
	closed  bool
	wrote   bool // to the catalog, so it may
	pin     string
	stop    context.CancelFunc
	renewer sync.WaitGroup
}

// hold takes the pin and records the access, the first time that it is called.
func (r *reader) hold(ctx context.Context) error {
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
	row, err := r.renewOrLoad(ctx)
	if err != nil {
		return err
	}
	if row == nil {
		return r.gone()
	}
	if row.Archived() {
		return row.CheckRestorable()
	}
	// A reader that found too many pins tries again at each renewal.
	if r.held = true; r.wrote {
		ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
		r.renewer.Go(func() {
			for wait.Sleep(ctx, readerPinLife/3) == nil {
				_, _ = r.renewOrLoad(ctx) // the pin outlasts two failures
			}
		})
	}
	return nil
}

// renewOrLoad returns the checkpoint's row, or nil, having pinned it if it can.
func (r *reader) renewOrLoad(ctx context.Context) (*catalog.Row, error) {
	if !r.run.opts.ReadOnly {
		if r.pin == "" {
			r.pin = catalog.ReaderPin + uuid.NewString()[:8]
		}
		limited, cancel := context.WithTimeout(ctx, courtesyTimeout)
		defer cancel()
		cat, err := catalog.Update(limited, r.run.store, r.renew)
		if err == nil {
			r.wrote = true
			return cat.Row(r.id), nil
		}
		r.run.log.Info("reading without a pin", "id", r.id, "error", err)
	}
	cat, err := catalog.Load(ctx, r.run.store)
	if err != nil {
		return nil, err
	}
	return cat.Row(r.id), nil
}

func (r *reader) renew(cat *catalog.Catalog) error {
	row, now := cat.Row(r.id), time.Now().UTC()
	if row == nil || row.Archived() {
		return nil
	}
	cat.NoteAccess(r.id, now)
	others := 0
	for _, pin := range row.Pins.Live(now).Without(r.pin) {
		if catalog.IsReaderPin(pin.Name) {
			others++
		}
	}
	if others >= mostReaderPins {
		return nil
	}
	return row.Pins.Set(catalog.Mark{Name: r.pin, Expires: now.Add(readerPinLife)}, now)
}

func (r *reader) release() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; r.stop == nil {
		return nil
	}
	r.stop()
	r.renewer.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
	defer cancel()
	_, err := catalog.Update(ctx, r.run.store, func(cat *catalog.Catalog) error {
		if row := cat.Row(r.id); row != nil {
			row.Pins = row.Pins.Without(r.pin)
		}
		return nil
	})
	return err
}

// confirmDamage returns damage only if the checkpoint is still listed. The
// objects of one that is not are missing because they were deleted.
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
