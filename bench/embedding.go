package main

import (
	"context"
	"math/rand/v2"
	"path/filepath"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// embeddingTable saves a table again and again, and changes one row in 1,024, chosen at random,
// before each save. Now and then it compares a cold restore with that of a full save.
func (b *bench) embeddingTable(ctx context.Context) (err error) {
	const rowSize, restoreEvery = 1024, 7
	saves, rows := max(b.share(200), restoreEvery), max(int(b.size)/16/rowSize, 1024)
	m := randomModel(1, rows*rowSize)
	m[0].whole = []int{rows, shard.F32.Len(rowSize)}
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	if err := r.importState(ctx, "full", m.state()); err != nil {
		return err
	}
	t, err := r.join(ctx, "hinted", filepath.Join(b.dir, "spool"), checkpoint.CompressOff, m)
	if err != nil {
		return err
	}
	defer closing(&err, t)
	t.states[0][m[0].Name] = shard.SparseUpdates(t.states[0][m[0].Name])

	var first int64
	link, other := shaped(int64(b.linkRate)), randomModel(1, rows*rowSize)
	other[0].whole = m[0].whole
	for save := range 1 + saves {
		for range rows / 1024 {
			m[0].data[rand.N(rows)*rowSize]++
		}
		if _, _, err := t.saveAsIs(ctx, checkpoint.ModeSync); err != nil {
			return err
		}
		if _, err := t.drain(ctx); err != nil {
			return err
		}
		if save == 0 {
			first = t.jobs[0].Stats().UploadedBytes
		}
		if save%restoreEvery != 0 {
			continue
		}
		full, _, err := r.coldRestore(ctx, "full", other.state(), link)
		if err != nil {
			return err
		}
		hinted, err := restored(t.models, func() (float64, error) {
			seconds, stats, err := r.coldRestore(ctx, "hinted", t.states[0], link)
			b.record("downloaded", "of the table", float64(stats.BytesServed)/float64(m.size()))
			return seconds, err
		})
		if err != nil {
			return err
		}
		b.record("restore: full", "s", full)
		b.record("restore: hinted", "s", hinted)
	}
	b.atMost("upload of a later save, on average / the table", float64(t.jobs[0].Stats().UploadedBytes-first)/float64(saves*m.size()), 0.1)
	b.atMost("slowest cold restore / a full save's", b.highest("restore: hinted")/b.median("restore: full"), 1.5)
	return nil
}
