package drain

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/wait"
)

// follow reads the catalog into the ledger: often while this rank is waiting
// for a save to settle, and otherwise just often enough to notice a fence.
func (d *Drainer) follow(ctx context.Context) {
	l, world := d.Ledger, d.Group.World
	follower := catalog.Follower{Store: d.Group.Store}
	eager, idle := wait.Crowd(world), max(time.Second, time.Duration(world)*10*time.Millisecond)
	for delay := idle; ; {
		timer := time.NewTimer(delay)
		select {
		case <-timer.C:
		case <-d.poke:
			timer.Stop()
			eager.Reset()
			_ = wait.Stagger(ctx, d.Group.Rank, world) // the load fails if ctx has ended
		case <-ctx.Done():
			timer.Stop()
			return
		}
		l.mu.Lock()
		d.pollsBegun++
		l.mu.Unlock()
		cat, err := follower.Load(ctx)
		if ctx.Err() != nil {
			return
		}
		l.update(func() {
			d.pollsEnded++
			if l.setTrouble(following, err); err == nil && l.fatal == nil {
				l.observe(cat)
			}
			delay = wait.Jitter(idle)
			if e := l.next(); e != nil && (e.stored || e.state == lost) && d.Group.Rank != 0 && l.fatal == nil {
				delay = eager.Next()
			}
		})
	}
}

// Poke has the catalog read soon.
func (d *Drainer) Poke() {
	select {
	case d.poke <- struct{}{}:
	default:
	}
}

// Refresh has the catalog read, and returns a function that waits for that read
// to end. The function returns at once while the store is failing.
func (d *Drainer) Refresh() (done func(context.Context)) {
	l := d.Ledger
	l.mu.Lock()
	ticket := d.pollsBegun + 1
	l.mu.Unlock()
	d.Poke()
	return func(ctx context.Context) {
		_ = l.await(ctx, func() bool { return d.pollsEnded >= ticket || l.troubles[following].err != nil }) // best effort
	}
}
