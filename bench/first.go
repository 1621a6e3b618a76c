package main

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier/open"
)

type launchRequest struct {
	Size         int
	Store, Spool string
	Mode         checkpoint.Mode
	Training     time.Duration // before each save
}

// launchTimes are the seconds of a launch's first three saves. The third is the first that
// can overwrite an older one's file, as all later saves do.
type launchTimes [3]struct{ Stall, Synced float64 }

// measureLaunch runs in a process of its own, which has no memory left over from earlier saves.
func measureLaunch(ctx context.Context, q launchRequest) (times launchTimes, err error) {
	store, err := open.URL(ctx, q.Store)
	if err != nil {
		return times, err
	}
	defer closing(&err, store)
	cfg := checkpoint.Config{Store: store, Spool: q.Spool, Keep: retention.Policy{Last: 1}, Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOff}}
	t, err := newTeam(ctx, cfg, newLlama(q.Size, 0, 1))
	if err != nil {
		return times, err
	}
	defer closing(&err, t)
	if _, _, err := t.jobs[0].Restore(ctx, t.states[0]); err != nil {
		return times, err
	}
	if q.Mode == checkpoint.ModeCopy {
		if err := t.jobs[0].Prepare(ctx, t.states[0], q.Mode); err != nil {
			return times, err
		}
	}
	for i := range times {
		if err := wait.Sleep(ctx, q.Training); err != nil {
			return times, err
		}
		times[i].Stall, times[i].Synced, err = t.save(ctx, q.Mode)
		if err == nil {
			_, err = t.drain(ctx)
		}
		if err != nil {
			return times, err
		}
	}
	return times, nil
}

// firstSaves starts new runs, and compares the first save of each with its third. What counts
// is the time for which a save keeps the trainer from changing its state.
func (b *bench) firstSaves(ctx context.Context) error {
	cases := []struct {
		name, dir string
		mode      checkpoint.Mode
	}{
		{"ModeSync on disk", b.dir, checkpoint.ModeSync},
		{"ModeSync on tmpfs", b.tmpfs, checkpoint.ModeSync},
		{"ModeCopy on disk", b.dir, checkpoint.ModeCopy},
		{"ModeBorrow on disk", b.dir, checkpoint.ModeBorrow},
	}
	var turns []turn
	for _, c := range cases {
		turns = append(turns, func(ctx context.Context) error { return b.launchOnce(ctx, c.name, c.dir, c.mode) })
	}
	if err := b.interleave(ctx, 0, turns...); err != nil {
		return err
	}
	for _, c := range cases {
		b.atMost("first save / a later one, "+c.name, b.median(c.name+": first")/b.median(c.name+": later"), 1.2)
	}
	return nil
}

func (b *bench) launchOnce(ctx context.Context, name, dir string, mode checkpoint.Mode) (err error) {
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	q := launchRequest{Size: int(b.size), Store: r.url.String(), Spool: filepath.Join(dir, "spool"), Mode: mode, Training: b.scaled(3 * time.Second)}
	times, err := askRole[launchRequest, launchTimes](ctx, launchRole, q)
	for i, nth := range []string{"first", "second", "later"} {
		if mode == checkpoint.ModeBorrow {
			b.record(name+": "+nth, "s", times[i].Synced)
			b.record("stall of "+name+": "+nth, "s", times[i].Stall)
		} else {
			b.record(name+": "+nth, "s", times[i].Stall)
		}
	}
	return errors.Join(err, discard(q.Spool))
}
