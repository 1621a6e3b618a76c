package main

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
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

// transfers is Cairn and rclone with the same state and store. Cairn sends from
// its spool on the disk, and rclone from tmpfs.
type transfers struct {
	*bench
	remote *remote
	model  model
	teams  map[checkpoint.Compression]*team
	rclone *rclone // nil if it is not installed
}

// withTransfers calls do with a job for each setting.
func (b *bench) withTransfers(ctx context.Context, settings []checkpoint.Compression, do func(*transfers) error) (err error) {
	x := &transfers{bench: b, model: newLlama(int(b.size), 0, 1), teams: map[checkpoint.Compression]*team{}}
	x.remote, err = newRemote(ctx, b.store)
	if err != nil {
		return err
	}
	defer closing(&err, x.remote)
	x.rclone, err = b.newRclone(ctx, x.remote, x.model)
	if err != nil {
		return err
	}
	for _, setting := range settings {
		x.teams[setting], err = x.remote.join(ctx, setting.String(), filepath.Join(b.dir, "spool"), setting, x.model)
		if err != nil {
			return err
		}
		defer closing(&err, x.teams[setting])
	}
	return do(x)
}

func (x *transfers) recordCost(name string, c cost) {
	x.record(name, "s", c.wall)
	x.record("CPU of "+name, "s/GiB", c.cpu*(1<<30)/float64(x.model.size()))
}

// cairn saves, drains until the save has committed, and restores it. If the
// conditions have stalls, it restores once more with them.
func (x *transfers) cairn(setting checkpoint.Compression, c conditions) turn {
	t, name := x.teams[setting], "Cairn, "+setting.String()
	return func(ctx context.Context) error {
		if _, _, err := t.save(ctx, checkpoint.ModeSync); err != nil {
			return err
		}
		up, err := costOf(func() (float64, error) { return t.drain(ctx) })
		if err != nil {
			return err
		}
		x.recordCost("upload: "+name, up)
		if c.Stall > 0 {
			if err := x.download(ctx, name+", with stalls", setting, c); err != nil {
				return err
			}
		}
		return x.download(ctx, name, setting, conditions{Link: c.Link})
	}
}

// download is a restore by a new client with no spool.
func (x *transfers) download(ctx context.Context, name string, setting checkpoint.Compression, c conditions) error {
	store, err := x.remote.open(ctx, setting.String())
	if err != nil {
		return err
	}
	t := x.teams[setting]
	_, err = restored(t.models, func() (float64, error) {
		if _, err := x.remote.set(c); err != nil {
			return 0, err
		}
		down, err := costOf(func() (float64, error) {
			return timed(func() error { return loadLatest(ctx, store, t.states[0]) })
		})
		x.recordCost("download: "+name, down)
		return down.wall, err
	})
	return errors.Join(err, store.Close())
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

// shapedLink compares Cairn with the link's cap, with compression off. It also
// compares Cairn with rclone, both with compression off and with the default.
func (b *bench) shapedLink(ctx context.Context) error {
	const off, auto = checkpoint.CompressOff, checkpoint.CompressAuto
	return b.withTransfers(ctx, []checkpoint.Compression{off, auto}, func(x *transfers) error {
		clean := conditions{Link: shaped(int64(b.linkRate))}
		stalling, atCap := clean, math.NaN() // a real store's link is what it is
		if b.store == "" {
			stalling.Stall, atCap = 5*time.Second, float64(x.model.size())/float64(b.linkRate)
		}
		if _, err := x.remote.set(clean); err != nil {
			return err
		}
		if err := b.interleave(ctx, 0, x.cairn(off, stalling), x.cairn(auto, clean), x.rcloneTuned); err != nil {
			return err
		}
		b.atLeast("drain rate / the link's cap", atCap/b.median("upload: Cairn, off"), 0.9)
		b.atLeast("cold restore rate / the link's cap", atCap/b.median("download: Cairn, off"), 0.9)
		for _, setting := range []string{"auto", "off"} {
			b.atMost("drain, compression "+setting+" / tuned rclone's", b.median("upload: Cairn, "+setting)/b.median("upload: rclone, tuned"), 1)
			b.atMost("cold restore, compression "+setting+" / tuned rclone's", b.median("download: Cairn, "+setting)/b.median("download: rclone, tuned"), 1)
		}
		b.atMost("cold restore with 2% of reads stalling / clean", b.median("download: Cairn, off, with stalls")/b.median("download: Cairn, off"), 1.3)
		return nil
	})
}

func (b *bench) clientCPU(ctx context.Context) error {
	return b.withTransfers(ctx, []checkpoint.Compression{checkpoint.CompressOff}, func(x *transfers) error {
		if err := b.interleave(ctx, 0, x.cairn(checkpoint.CompressOff, conditions{}), x.scanForNaN, x.rcloneDefault); err != nil {
			return err
		}
		b.atMost("upload CPU / rclone's", b.median("CPU of upload: Cairn, off")/b.median("CPU of upload: rclone"), 0.25)
		b.atMost("CPU of the scan for NaN / the drain's", b.median("CPU of the scan for NaN")/b.median("CPU of upload: Cairn, off"), 0.05)
		b.atMost("download CPU / rclone's", b.median("CPU of download: Cairn, off")/b.median("CPU of download: rclone"), 1)
		b.atMost("download CPU / that of rclone cat --discard", b.median("CPU of download: Cairn, off")/b.median("CPU of download: rclone, discarding"), 1.25)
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
		t, joinErr := r.join(ctx, setting.String(), filepath.Join(b.dir, name), setting, m)
		if joinErr != nil {
			return joinErr
		}
		defer closing(&err, t)
		turns = append(turns, func(ctx context.Context) error {
			before := t.jobs[0].Stats().UploadedBytes
			_, drain, err := t.cycle(ctx)
			b.record(name+": "+setting.String(), "s", drain)
			b.record("sent on the "+name+": "+setting.String(), "of the state", float64(t.jobs[0].Stats().UploadedBytes-before)/float64(m.size()))
			return err
		})
	}
	if _, err := r.set(conditions{Link: link}); err != nil {
		return err
	}
	return b.interleave(ctx, 2, turns...) // until the server reuses its memory
}
