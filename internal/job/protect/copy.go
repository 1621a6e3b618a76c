package protect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/job/ledger"
)

// shunTime is how long a rank leaves a save that it has failed to copy out of its report, if
// it has a newer one. A ward's file may be corrupt, and must not keep later saves from their turn.
const shunTime = 30 * time.Second

// stock is what the ledger says of this rank's own shards at one moment.
type stock struct {
	offered, kept []ledger.Offer
	made          int64
	next          ledger.Offer // zero unless this rank offers it
	generation    int64
}

func stockOf(l *ledger.Ledger) stock {
	h := stock{generation: l.Generation()}
	if l.Err() != nil { // Another job may have listed the spools already.
		return h
	}
	h.offered, h.made = l.Offers()
	h.kept = slices.DeleteFunc(slices.Clone(h.offered), func(o ledger.Offer) bool { return !l.Keeps(o) })
	if next := l.Protection().Next; slices.Contains(h.offered, next) {
		h.next = next
	}
	return h
}

func (h stock) id(o ledger.Offer) format.ID {
	return format.ID{Generation: h.generation, Seq: o.Seq}
}

// uncopied returns the wards whose shards of a save this rank lacks.
func (p *Protector) uncopied(save format.ID) []int {
	copies := p.cfg.Owner.Copies()
	return slices.DeleteFunc(slices.Clone(p.wards), func(ward int) bool {
		return slices.ContainsFunc(copies, func(f spool.File) bool { return f.ID == save && f.Rank == ward })
	})
}

func (p *Protector) ownReport() report {
	h := drain.View(p.cfg.Drainer, stockOf)
	r := report{Made: h.made, Trouble: p.trouble()}
	r.Secured = slices.DeleteFunc(h.kept, func(o ledger.Offer) bool { return len(p.uncopied(h.id(o))) > 0 })
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.shunned, func(_ int64, at time.Time) bool { return time.Since(at) > shunTime })
	for _, o := range h.offered {
		if _, shunned := p.shunned[o.Seq]; !shunned || o == last(h.offered) {
			r.Offered = append(r.Offered, o)
		}
	}
	return r
}

// copyLoop pulls the wards' shards of whichever save is to be copied next.
func (p *Protector) copyLoop(ctx context.Context) {
	backoff, level := retries(), slog.LevelInfo
	p.repeat(ctx, func() {
		h := drain.View(p.cfg.Drainer, stockOf)
		wards := p.uncopied(h.id(h.next))
		if h.next == (ledger.Offer{}) || len(wards) == 0 {
			p.endTry(ctx, copying, nil, &backoff)
			return
		}
		wanted, done := p.cfg.Drainer.While(ctx, func(l *ledger.Ledger) error {
			if stockOf(l).next != h.next {
				return context.Canceled
			}
			return nil
		})
		defer done()
		began := time.Now()
		size, err := p.copyShard(wanted, h, wards[0])
		switch ward := p.cfg.Mesh.Name(wards[0]); {
		case err == nil:
			// The first rate is logged for all to see, since a wrong interface shows only in that.
			rate := int64(float64(size) / max(time.Since(began), time.Microsecond).Seconds())
			p.cfg.Logger.Log(ctx, level, "copied a shard from a peer", "id", h.id(h.next), "peer", ward, "bytes", size, "rate", units.FormatBytes(rate)+"/s")
			level = slog.LevelDebug
			p.changed.Notify()
		case wanted.Err() == nil:
			err = fmt.Errorf("rank %d cannot copy the shard of %s: %w", p.cfg.Mesh.Rank, ward, err)
			p.update(func() { p.shunned[h.next.Seq] = time.Now() })
		}
		p.endTry(wanted, copying, err, &backoff)
	})
}

// copyShard writes a ward's shard of the next save to this rank's spool, verifying it on the way,
// and returns its size.
func (p *Protector) copyShard(ctx context.Context, h stock, ward int) (int64, error) {
	shard, err := p.cfg.Mesh.OpenShard(ctx, ward, h.id(h.next), ward, format.Sum{})
	if err != nil {
		return 0, err
	}
	if err := p.awaitFenceCheck(ctx); err != nil {
		return 0, err
	}
	retired, err := p.makeRoom(h, ward)
	if err != nil {
		return 0, err
	}
	feed := spool.RemoteFeed(shard.Index, func(ctx context.Context, buf []byte, off int64) error {
		if err := p.cfg.Meter.Admit(ctx, int64(len(buf))); err != nil {
			return err
		}
		p.giveWay(ctx)
		return shard.ReadAt(ctx, buf, off)
	})
	return shard.Info.Size, p.cfg.Owner.WriteCopy(ctx, feed, p.cfg.Buffers, retired)
}

// awaitFenceCheck returns an error if the job was replaced before its newest protected save had
// all its copies. The next job may then have missed that save, and be resuming from an older one,
// whose copies must stay. It waits only a second for the store, since copies matter most when the
// store is down.
func (p *Protector) awaitFenceCheck(ctx context.Context) error {
	p.mu.Lock()
	checked := p.fenceChecked
	p.mu.Unlock()
	if err := wait.For(ctx, checked, time.Second); err != nil {
		return err
	}
	return p.cfg.Drainer.Err()
}

// makeRoom deletes the copies of a ward's shards that need not be kept, but for one, which it
// returns to be overwritten. It returns the zero file if there is none.
func (p *Protector) makeRoom(h stock, ward int) (retired spool.File, err error) {
	kept := 0
	for _, f := range p.cfg.Owner.Copies() {
		switch {
		case f.Rank != ward:
		case slices.ContainsFunc(h.kept, func(o ledger.Offer) bool { return h.id(o) == f.ID }):
			kept++
		case retired == spool.File{}:
			retired = f
		default:
			err = errors.Join(err, p.cfg.Owner.RemoveCopy(f))
		}
	}
	if kept >= p.cfg.Saves {
		return retired, fmt.Errorf("it has %d copies that must be kept, which is all that SpoolSaves allows", kept)
	}
	return retired, err
}

// Pause has the copying give way to a call to Save, so that the two do not compete for the
// disk and the CPUs while the trainer waits. Call resume when the call returns.
func (p *Protector) Pause() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pauses++
	return func() { p.update(func() { p.pauses-- }) }
}

// giveWay waits while a Save is in progress, but not for so long that copying could starve.
func (p *Protector) giveWay(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for ctx.Err() == nil {
		changed := p.changed.Next()
		p.mu.Lock()
		paused := p.pauses > 0
		p.mu.Unlock()
		if !paused {
			return
		}
		_ = wait.For(ctx, changed, wait.Forever) // The loop's condition sees the end of ctx.
	}
}
