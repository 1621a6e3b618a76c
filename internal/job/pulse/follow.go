package pulse

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/tier"
)

// follower is the loop of every rank but 0. It reads the bulletin, and judges rank 0 by it.
type follower struct {
	*Pulse
	watch    stopwatch
	bulletin group.Bulletin
	version  tier.Version
	leader   group.Beat // rank 0's last
	silence  silence
	mark     int64 // of this rank's own activity
	failing  bool  // The last look failed.
	looked   bool  // A look has succeeded, so a new version is one that rank 0 has just posted.
	heard    bool  // Rank 0 has been alive since this rank took its seat.
}

func newFollower(p *Pulse) *follower { return &follower{Pulse: p, watch: stopwatch{time.Now()}} }

func (f *follower) look(ctx context.Context) error {
	var moved bool
	f.mark, moved = f.cfg.Activity.Since(f.mark)
	if !moved && f.mayRest() {
		return nil
	}
	alive, err := f.listen(ctx)
	f.failing = err != nil
	lap := f.watch.lap(f.Pulse, err)
	// A launch whose rank 0 died long ago may still be forming. A rank that finds it must wait
	// for the next launch, whose rank 0 may only be late.
	expected := f.heard || view(f.Pulse, func() bool { return f.seated })
	if alive {
		f.silence = 0
	} else if expected && f.leader.State != group.Left {
		f.silence.add(lap)
	}
	b := f.bulletin
	if f.silence.isDeath() {
		b.Dead = format.Missing(f.cfg.Group.World, func(rank int) bool { return rank != 0 && !b.Dead.Contains(rank) })
	}
	f.hear(ctx, b)
	return err
}

// mayRest reports whether a look can be left out, because all is well and nobody is waiting for
// news. A large world at rest then makes fifty reads a second.
func (f *follower) mayRest() bool {
	longest := min(time.Duration(f.cfg.Group.World)*20*time.Millisecond, longestLap)
	calm := view(f.Pulse, func() bool { return f.watches == 0 && f.death == nil })
	return calm && !f.failing && f.silence == 0 && time.Since(f.watch.last) < longest
}

// listen reports whether there is a new sign of life from rank 0.
func (f *follower) listen(ctx context.Context) (alive bool, err error) {
	b, version, err := f.cfg.Group.LoadBulletin(ctx, f.version)
	if err != nil {
		return false, err
	}
	f.heard, f.looked = f.heard || f.looked && b != nil, true
	if b != nil {
		f.bulletin, f.version, f.leader.N = *b, version, max(f.leader.N, b.Beat)
		return true, nil
	}
	if time.Duration(f.silence) < renewEvery || f.leader.State == group.Left {
		return false, nil
	}
	// Rank 0 may have closed, or the store may be refusing only the bulletin, as a full one does.
	beat, err := f.cfg.Group.LeaderBeat(ctx)
	if err != nil || beat.N <= f.leader.N {
		return false, err
	}
	f.leader = beat
	return true, nil
}
