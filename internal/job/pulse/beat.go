package pulse

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// keepBeating leaves one beat after another, and removes those that each replaces.
func (p *Pulse) keepBeating(ctx context.Context) {
	var mark int64
	var replaced []group.Beat
	for beat := (group.Beat{Rank: p.cfg.Group.Rank}); ; {
		var moved bool
		mark, moved = p.cfg.Activity.Since(mark)
		beat.N++
		if moved {
			beat.Moves++
		}
		beat.State = group.Working
		if view(p, func() bool { return p.waits > 0 }) {
			beat.State = group.Waiting
		}
		sent := time.Now()
		if err := p.post(ctx, beat); err != nil {
			return
		}
		p.update(func() { p.beat, p.beatAt = beat, sent })
		replaced = append(p.remove(ctx, replaced), beat)
		if err := p.awaitNextBeat(ctx, beat, sent, mark); err != nil {
			return
		}
	}
}

// post returns once a beat is stored, or ctx has ended. Every try has the same name, so tries
// that land late leave nothing behind.
func (p *Pulse) post(ctx context.Context, beat group.Beat) error {
	for {
		limited, cancel := context.WithTimeout(ctx, requestLimit)
		err := p.cfg.Group.PostBeat(limited, beat)
		cancel()
		if err == nil {
			return nil
		}
		p.cfg.Logger.Debug("failed to leave a sign of life", "error", err) // The work that matters reports its own errors.
		if err := wait.Sleep(ctx, retryEvery); err != nil {
			return err
		}
	}
}

// remove deletes old beats, and returns those to try again. Any others go with the generation.
func (p *Pulse) remove(ctx context.Context, beats []group.Beat) (left []group.Beat) {
	const mostRetried = 8
	if len(beats) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, beatEvery/2)
	defer cancel()
	if err := p.cfg.Group.RemoveBeats(ctx, beats); err != nil {
		return beats[max(len(beats)-mostRetried, 0):]
	}
	return nil
}

// awaitNextBeat returns when a beat is due. That is early if this rank has begun to wait, or has
// moved bytes while another waits. Rank 0 says those things in its bulletin instead.
func (p *Pulse) awaitNextBeat(ctx context.Context, last group.Beat, sent time.Time, mark int64) error {
	for due := sent.Add(beatEvery); time.Now().Before(due); {
		if err := wait.Sleep(ctx, min(p.tick, time.Until(due))); err != nil {
			return err
		}
		_, moved := p.cfg.Activity.Since(mark)
		hasNews := view(p, func() bool { return p.waits > 0 && last.State != group.Waiting || moved && (p.waits > 0 || p.awaited) })
		if hasNews && last.Rank != 0 {
			break
		}
	}
	return context.Cause(ctx)
}

// Leave is like Stop, but tries once to say that this rank has closed, so that nobody takes its
// silence for death.
func (p *Pulse) Leave(ctx context.Context) {
	p.Stop()
	beat := view(p, func() group.Beat { return p.beat })
	// The next number may belong to a beat that was on its way.
	beat.Rank, beat.N, beat.State = p.cfg.Group.Rank, beat.N+2, group.Left
	_ = p.cfg.Group.PostBeat(ctx, beat) // If this fails, the rank passes for dead.
	if l := p.leader; l != nil {        // The last bulletin says what the job has left protected.
		_, _ = p.cfg.Group.PostBulletin(ctx, l.version, l.compose()) // If this fails, an older step stands.
	}
}
