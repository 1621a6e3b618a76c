package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cairnckpt/cairn/checkpoint"
)

const smallTensor = 4 << 10

// smallTensors compares 100,000 tensors of 4 KiB with the same bytes in 25.
func (b *bench) smallTensors(ctx context.Context) (err error) {
	const few = 25
	many := b.share(100_000) / few * few
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)

	var turns []turn
	for _, w := range []struct {
		name  string
		count int
	}{{"small", many}, {"large", few}} {
		spool := filepath.Join(b.dir, w.name)
		t, joinErr := r.join(ctx, w.name, spool, checkpoint.CompressOff, randomModel(w.count, many/w.count*smallTensor))
		if joinErr != nil {
			return joinErr
		}
		defer closing(&err, t)
		turns = append(turns, func(ctx context.Context) error {
			save, drain, err := t.cycle(ctx)
			if err != nil {
				return err
			}
			restore, err := t.restoreFromSpool(ctx, spool)
			b.record("save: "+w.name, "s", save)
			b.record("drain: "+w.name, "s", drain)
			b.record("restore: "+w.name, "s", restore)
			return err
		})
	}
	if err := b.interleave(ctx, 2, turns...); err != nil {
		return err
	}
	for _, row := range []struct {
		phase string
		bound float64
	}{{"save", 1.5}, {"drain", 2}, {"restore", 1.5}} {
		b.atMost(row.phase+" of 4 KiB tensors / of large ones", b.median(row.phase+": small")/b.median(row.phase+": large"), row.bound)
	}
	return nil
}

// millionTensors takes a million tensors of 4 KiB through a directory store, and a tenth as many.
func (b *bench) millionTensors(ctx context.Context) error {
	store, most := filepath.Join(b.dir, "store"), b.share(1_000_000)
	name := func(count int) string { return fmt.Sprintf("%d tensors", count) }
	var turns []turn
	for _, count := range []int{most / 10, most} {
		turns = append(turns, func(ctx context.Context) error {
			f, err := b.footprint(ctx, name(count), footprintRequest{SmallTensors: count, Store: store})
			b.record("all three: "+name(count), "s", f.Save+f.Drain+f.Restore)
			return errors.Join(err, discard(store))
		})
	}
	err := b.interleave(ctx, 0, turns...)
	b.atMost("MiB beyond the state, "+name(most), b.highest("memory beyond the state: "+name(most)), 512)
	b.atMost("time for "+name(most)+" / for a tenth", b.median("all three: "+name(most))/b.median("all three: "+name(most/10)), 12)
	return err
}
