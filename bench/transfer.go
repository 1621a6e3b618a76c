package main

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/blobfake"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

func shaped(total int64) blobfake.Link {
	return blobfake.Link{Latency: 20 * time.Millisecond, ConnRate: 60e6, TotalRate: total}
}

// cost is the seconds that a transfer took, and the client's CPU seconds.
type cost struct{ wall, cpu float64 }

func costOf(do func() (float64, error)) (cost, error) {
	before := cpuSeconds()
	wall, err := do()
	return cost{wall, cpuSeconds() - before}, err
}

// transfers is a job and rclone on one store. Both send from tmpfs, so that the
// disk bounds neither, and neither compresses.
type transfers struct {
	*bench
	remote *remote
	team   *team
	rclone *rclone // nil if it is not installed
}

func (b *bench) withTransfers(ctx context.Context, do func(*transfers) error) (err error) {
	x, m := &transfers{bench: b}, newLlama(int(b.size), 0, 1)
	if x.remote, err = newRemote(ctx, b.store); err != nil {
		return err
	}
	defer closing(&err, x.remote)
	if x.rclone, err = b.newRclone(ctx, x.remote, m); err != nil {
		return err
	}
	if x.team, err = x.remote.join(ctx, "run", filepath.Join(b.tmpfs, "spool"), checkpoint.CompressOff, m); err != nil {
		return err
	}
	defer closing(&err, x.team)
	// This one fills the server's memory, over a link that is not yet shaped.
	if _, _, err := x.team.cycle(ctx); err != nil {
		return err
	}
	return do(x)
}

func (x *transfers) recordCost(name string, c cost) {
	x.record(name, "s", c.wall)
	x.record("CPU of "+name, "s/GiB", c.cpu*(1<<30)/float64(x.team.models[0].size()))
}

// upload runs from the end of a save until it has committed.
func (x *transfers) upload(ctx context.Context) error {
	if _, _, err := x.team.save(ctx, checkpoint.Sync); err != nil {
		return err
	}
	c, err := costOf(func() (float64, error) { return x.team.drain(ctx) })
	x.recordCost("upload: Cairn", c)
	return err
}

// download is a restore by a new client with no spool.
func (x *transfers) download(name string, during, after conditions) turn {
	return func(ctx context.Context) error {
		store, err := x.remote.open(ctx, "run")
		if err != nil {
			return err
		}
		_, err = restored(x.team.models, func() (float64, error) {
			if _, err := x.remote.set(during); err != nil {
				return 0, err
			}
			c, err := costOf(func() (float64, error) {
				return timed(func() error { return loadLatest(ctx, store, x.team.states[0]) })
			})
			x.recordCost(name, c)
			return c.wall, err
		})
		_, setErr := x.remote.set(after)
		return errors.Join(err, setErr, store.Close())
	}
}

func loadLatest(ctx context.Context, store tier.Store, state shard.State) (err error) {
	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	snapshot, err := run.Open(ctx, checkpoint.Latest())
	if err != nil {
		return err
	}
	defer closing(&err, snapshot)
	return snapshot.Load(ctx, state)
}

func (b *bench) shapedLink(ctx context.Context) error {
	return b.withTransfers(ctx, func(x *transfers) error {
		clean := conditions{Link: shaped(int64(b.linkRate))}
		turns := []turn{x.upload, x.download("download: Cairn", clean, clean), x.rcloneTuned}
		atCap := math.NaN() // that of a real store is not known
		if b.store == "" {
			atCap = float64(x.team.models[0].size()) / float64(b.linkRate)
			turns = append(turns, x.download("download: Cairn, with stalls", conditions{clean.Link, 5 * time.Second}, clean))
		}
		if _, err := x.remote.set(clean); err != nil {
			return err
		}
		if err := b.interleave(ctx, 0, turns...); err != nil {
			return err
		}
		up, down := b.median("upload: Cairn"), b.median("download: Cairn")
		b.atLeast("drain rate / the link's cap", atCap/up, 0.9)
		b.atLeast("cold restore rate / the link's cap", atCap/down, 0.9)
		b.atMost("drain / tuned rclone's upload", up/b.median("upload: rclone, tuned"), 1)
		b.atMost("cold restore / tuned rclone's download", down/b.median("download: rclone, tuned"), 1)
		b.atMost("cold restore with 2% of reads stalling / clean", b.median("download: Cairn, with stalls")/down, 1.3)
		return nil
	})
}

func (b *bench) clientCPU(ctx context.Context) error {
	return b.withTransfers(ctx, func(x *transfers) error {
		if err := b.interleave(ctx, 0, x.upload, x.download("download: Cairn", conditions{}, conditions{}), x.rcloneDefault); err != nil {
			return err
		}
		b.atMost("upload CPU / rclone's", b.median("CPU of upload: Cairn")/b.median("CPU of upload: rclone"), 0.25)
		b.atMost("download CPU / rclone's", b.median("CPU of download: Cairn")/b.least("CPU of download: ", "rclone", "rclone, discarding"), 1)
		return nil
	})
}

// autoCompression drains with compression auto and off, on a slow link and on
// one that only the CPU bounds.
func (b *bench) autoCompression(ctx context.Context) error {
	if b.store != "" {
		if err := b.compareDrains(ctx, "store", int(b.size), blobfake.Link{}); err != nil {
			return err
		}
	} else if err := errors.Join(
		b.compareDrains(ctx, "slow link", int(b.size)/4, shaped(100e6)),
		b.compareDrains(ctx, "fast link", int(b.size), blobfake.Link{}),
	); err != nil {
		return err
	}
	b.atLeast("drain on a slow link, off / auto", b.median("slow link: off")/b.median("slow link: auto"), 1.15)
	b.atMost("drain on a fast link, auto / off", b.median("fast link: auto")/b.median("fast link: off"), 1.05)
	return nil
}

func (b *bench) compareDrains(ctx context.Context, name string, size int, link blobfake.Link) (err error) {
	r, err := newRemote(ctx, b.store)
	if err != nil {
		return err
	}
	defer closing(&err, r)
	m := newLlama(size, 0, 1)
	var turns []turn
	for _, setting := range []checkpoint.Compression{checkpoint.CompressAuto, checkpoint.CompressOff} {
		t, joinErr := r.join(ctx, setting.String(), filepath.Join(b.tmpfs, name), setting, m)
		if joinErr != nil {
			return joinErr
		}
		defer closing(&err, t)
		turns = append(turns, func(ctx context.Context) error {
			_, drain, err := t.cycle(ctx)
			b.record(name+": "+setting.String(), "s", drain)
			return err
		})
	}
	if _, err := r.set(conditions{Link: link}); err != nil {
		return err
	}
	return b.interleave(ctx, 1, turns...)
}

// sharedDownload has eight ranks with one empty spool restore the same tensors.
func (b *bench) sharedDownload(ctx context.Context) (err error) {
	const ranks = 8
	models := make([]model, ranks)
	for rank := range models {
		models[rank] = newLlama(int(b.size)/ranks, 0, 1)
	}
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	with := func(spool string, do func(*team) error) (err error) {
		t, err := r.join(ctx, "run", spool, checkpoint.CompressOff, models...)
		if err != nil {
			return err
		}
		defer closing(&err, t)
		for rank, m := range models {
			t.states[rank] = m.replicated()
		}
		return do(t)
	}
	if err := with("", func(t *team) error { _, _, err := t.saveAsIs(ctx, checkpoint.Sync); return err }); err != nil {
		return err
	}
	spool, link := filepath.Join(b.dir, "spool"), conditions{Link: shaped(int64(b.linkRate))}
	err = b.interleave(ctx, 0, func(ctx context.Context) error {
		return errors.Join(with(spool, func(t *team) error {
			if _, err := r.set(link); err != nil {
				return err
			}
			seconds, err := t.restore(ctx)
			stats, setErr := r.set(conditions{})
			b.record("restore", "s", seconds)
			b.record("downloaded", "of the state", float64(stats.BytesServed)/float64(models[0].size()))
			return errors.Join(err, setErr)
		}), discard(spool))
	})
	b.atMost("downloaded by eight ranks / their replicated state", b.median("downloaded"), 1.1)
	return err
}
