package main

import (
	"context"
	"path/filepath"

	"github.com/cairnckpt/cairn/checkpoint"
)

// smallTensors compares 100,000 tensors of 4 KiB with the same bytes in 25.
func (b *bench) smallTensors(ctx context.Context) (err error) {
	const tensorSize, few = 4 << 10, 25
	many := int(100_000 * int64(b.size) / fullSize)
	many = min(many, 100_000) / few * few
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
		t, joinErr := r.join(ctx, w.name, spool, checkpoint.CompressOff, randomModel(w.count, many/w.count*tensorSize))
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
	for _, phase := range []string{"save", "drain", "restore"} {
		b.atMost(phase+" of 4 KiB tensors / of large ones", b.median(phase+": small")/b.median(phase+": large"), 2)
	}
	return nil
}
