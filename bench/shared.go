package main

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/cairnckpt/cairn/checkpoint"
)

// sharedDownloads has the ranks of one node, with one empty spool, restore bytes that they all need.
func (b *bench) sharedDownloads(ctx context.Context) error {
	replicas := make([]model, 8)
	for rank := range replicas {
		replicas[rank] = newLlama(int(b.size)/len(replicas), 0, 1)
	}
	replicate := func(t *team) {
		for rank, m := range replicas {
			t.states[rank] = m.replicated()
		}
	}
	err := b.restoreOnOneNode(ctx, "replicas", replicas, replicas[0].size(), replicate, func(t *team) (float64, error) { return t.restore(ctx) })
	if err != nil {
		return err
	}
	b.atMost("downloaded by eight ranks / their replicated state", b.median("downloaded: replicas"), 1.1)

	rows, size := make([]model, 16), 0
	for rank := range rows {
		rows[rank] = newLlama(int(b.size)/4, rank, len(rows))
		size += rows[rank].size()
	}
	err = b.restoreOnOneNode(ctx, "columns", rows, size, func(*team) {}, func(t *team) (float64, error) {
		for rank := range rows {
			t.states[rank] = rows[0].columns(rank, len(rows))
		}
		seconds, err := t.each(func(rank int) error {
			_, _, err := t.jobs[rank].Restore(ctx, t.states[rank])
			return err
		})
		for _, state := range t.states {
			err = errors.Join(err, checkColumns(state, rows...))
		}
		return seconds, err
	})
	b.atMost("downloaded as 16 column shards / the rows that were saved", b.median("downloaded: columns"), 1.2)
	return err
}

// restoreOnOneNode saves the models, whose checkpoint has the given size, and then has new jobs
// restore it. It calls describe with each job.
func (b *bench) restoreOnOneNode(ctx context.Context, name string, models []model, size int, describe func(*team), restore func(*team) (float64, error)) (err error) {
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
		describe(t)
		return do(t)
	}
	if err := with("", func(t *team) error { _, _, err := t.saveAsIs(ctx, checkpoint.ModeSync); return err }); err != nil {
		return err
	}
	spool, link := filepath.Join(b.dir, "spool"), conditions{Link: shaped(int64(b.linkRate))}
	return b.interleave(ctx, 0, func(context.Context) error {
		return errors.Join(with(spool, func(t *team) error {
			if _, err := r.set(link); err != nil {
				return err
			}
			seconds, err := restore(t)
			stats, setErr := r.set(conditions{})
			b.record("restore: "+name, "s", seconds)
			b.record("downloaded: "+name, "of the state", float64(stats.BytesServed)/float64(size))
			return errors.Join(err, setErr)
		}), discard(spool))
	})
}
