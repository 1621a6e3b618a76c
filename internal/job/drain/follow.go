package drain

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// idleInterval is how often a rank that waits for nothing reads the catalog.
func idleInterval(world int) time.Duration {
	return max(time.Second, time.Duration(world)*10*time.Millisecond)
}

// follow reads the catalog into the ledger: often while this rank is waiting
// for a save to settle, and otherwise just often enough to notice a fence.
func (d *Drainer) follow(ctx context.Context) {
	l, world := d.Ledger, d.Group.World
	follower := catalog.Follower{Store: d.Group.Store}
	notes, noted := newExchange(l, d.Group), l.Catalog().Floor
	eager, idle := wait.PollBackoff(world), idleInterval(world)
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
		var notesErr error
		ready := false
		if err == nil {
			ready, notesErr = notes.run(ctx, cat)
			noted = d.noteFloor(cat, noted)
		}
		if ctx.Err() != nil {
			return
		}
		l.update(func() {
			d.pollsEnded++
			l.setTrouble(following, err)
			l.setTrouble(exchanging, notesErr)
			if ready && l.fatal == nil {
				l.observe(cat)
			}
			delay = wait.Jitter(idle)
			if e := l.next(); e != nil && (e.stored || e.state == lost) && d.Group.Rank != 0 && l.fatal == nil {
				delay = eager.Next()
			}
		})
	}
}

// noteFloor records a new floor in the spool, before any caller can hear of the
// commit and copy the store. It returns the highest floor that is recorded.
func (d *Drainer) noteFloor(cat *catalog.Catalog, noted format.ID) format.ID {
	if d.Spool == nil || !cat.Floor.After(noted) || cat.Check(d.Group.Term) != nil {
		return noted
	}
	if err := d.Spool.NoteFloor(cat.Floor); err != nil {
		d.Ledger.log.Debug("failed to note the floor in the spool", "error", err) // a failing disk shows in Save
		return noted
	}
	return cat.Floor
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
