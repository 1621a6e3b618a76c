package pulse

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/tier"
)

// leader is rank 0's loop. It judges the other ranks by their beats, and posts the bulletin.
type leader struct {
	*Pulse
	watch    stopwatch
	beats    []group.Beat // the last of each rank
	silences []silence
	mark     int64 // of this rank's own activity
	ownMoves int64

	posted   group.Bulletin
	postedAt time.Time
	version  tier.Version
}

func newLeader(p *Pulse) *leader {
	world, now := p.cfg.Group.World, time.Now()
	return &leader{Pulse: p, watch: stopwatch{now}, beats: make([]group.Beat, world), silences: make([]silence, world), postedAt: now}
}

func (l *leader) look(ctx context.Context) error {
	listErr := l.listen(ctx)
	b := l.compose()
	// The bulletin goes first. This rank may give up as soon as it knows of a death, and the
	// others must then not blame it.
	postErr := l.post(ctx, b)
	l.hear(ctx, b)
	return cmp.Or(listErr, postErr)
}

// listen reads the beats, and adds to the silence of each rank that has no new one.
func (l *leader) listen(ctx context.Context) error {
	beats, err := l.cfg.Group.FollowerBeats(ctx)
	lap, seated := l.watch.lap(l.Pulse, err), view(l.Pulse, func() bool { return l.seated })
	for rank := 1; rank < len(l.beats); rank++ {
		switch last := l.beats[rank]; {
		case beats[rank].N > last.N:
			l.beats[rank], l.silences[rank] = beats[rank], 0
		case last.State != group.Left && (last.N > 0 || seated):
			l.silences[rank].add(lap)
		}
	}
	var moved bool
	l.mark, moved = l.cfg.Activity.Since(l.mark)
	if moved {
		l.ownMoves++
	}
	return err
}

func (l *leader) compose() group.Bulletin {
	b := view(l.Pulse, func() group.Bulletin { return group.Bulletin{Beat: l.beat.N, Moves: l.ownMoves, Waiting: l.waits > 0} })
	b.Dead = format.Missing(len(l.beats), func(rank int) bool { return !l.silences[rank].isDeath() })
	for rank, beat := range l.beats {
		b.Moves += beat.Moves
		b.Waiting = b.Waiting || beat.State == group.Waiting && !l.silences[rank].isDeath()
	}
	if l.cfg.Protection != nil {
		b.Protection = l.cfg.Protection()
	}
	return b
}

// post replaces the bulletin if it is due, or has news that some rank is waiting for.
func (l *leader) post(ctx context.Context, b group.Bulletin) error {
	hasNews := b.Waiting && (!l.posted.Waiting || b.Moves != l.posted.Moves) || !slices.Equal(b.Dead, l.posted.Dead)
	if due := time.Since(l.postedAt) >= renewEvery; !due && (!hasNews || l.cfg.Group.World == 1) {
		return nil
	}
	sent := time.Now()
	version, err := l.cfg.Group.PostBulletin(ctx, l.version, b)
	if err != nil {
		l.cfg.Logger.Debug("failed to renew the bulletin", "error", err) // The work that matters reports its own errors.
		return err
	}
	l.posted, l.postedAt, l.version = b, sent, version
	return nil
}
