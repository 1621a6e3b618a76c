package pulse

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
)

// Limit is like [wait.Limit], for a wait that other ranks' transfers may hold up. The context
// ends once no rank of the job has moved any bytes for d, which must not be less than
// [Config.Shortest]. It also ends as those of [Pulse.WhileAlive] do. It has no deadline.
func (p *Pulse) Limit(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, unwatch := p.WhileAlive(ctx)
	p.update(func() { p.waits++ })
	ctx, cancel := endWith(ctx, func(ctx context.Context) error {
		defer p.update(func() { p.waits-- })
		return p.awaitStandstill(ctx, d)
	})
	return ctx, func() {
		cancel()
		unwatch()
	}
}

// awaitStandstill returns a timeout once nothing has moved for d.
func (p *Pulse) awaitStandstill(ctx context.Context, d time.Duration) error {
	jobMoves := func() int64 { return p.jobMoves }
	mark, _ := p.cfg.Activity.Since(0)
	heard := view(p, jobMoves)
	for end := time.Now().Add(d); time.Now().Before(end); {
		if err := wait.Sleep(ctx, min(p.tick, time.Until(end))); err != nil {
			return err
		}
		next, moved := p.cfg.Activity.Since(mark)
		news := view(p, jobMoves)
		if moved || news != heard {
			mark, heard, end = next, news, time.Now().Add(d)
		}
	}
	return fmt.Errorf("%w after %s in which no rank moved any bytes", fault.ErrTimeout, d)
}

// WhileAlive returns a context for a wait that needs every rank. It ends if one seems dead, with
// a [Death] as its cause.
func (p *Pulse) WhileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	return p.Until(ctx, func(_ context.Context, death *Death) error { return death })
}

// Until returns a context for a wait that may not need every rank. For as long as some seem dead,
// check is asked now and then whether that ends the wait, and its error becomes the cause.
//
// A new wait is not ended at once. The trainers may have been held up by a frozen rank, and be
// going on because it has just come back.
func (p *Pulse) Until(ctx context.Context, check func(context.Context, *Death) error) (context.Context, context.CancelFunc) {
	p.update(func() { p.watches++ })
	return endWith(ctx, func(ctx context.Context) error {
		defer p.update(func() { p.watches-- })
		for err := wait.Sleep(ctx, comeback); ; {
			if err != nil {
				return err
			}
			changed, death := p.changed.Next(), p.Death()
			if death == nil {
				err = wait.For(ctx, changed, wait.Forever)
				continue
			}
			if err := check(ctx, death); err != nil {
				return err
			}
			err = wait.Sleep(ctx, renewEvery)
		}
	})
}

// endWith returns a context that ends when await returns, with its error as the cause.
func endWith(ctx context.Context, await func(context.Context) error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { cancel(await(ctx)) })
	return ctx, func() {
		cancel(nil)
		watcher.Wait()
	}
}
