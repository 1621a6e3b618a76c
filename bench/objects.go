package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/shard"
)

// smallObjects restores 300 numbers, saved as JSON values or as scalars, from a distant store.
func (b *bench) smallObjects(ctx context.Context) (err error) {
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	saved := make([]int64, 300)
	for i := range saved {
		saved[i] = int64(i + 1)
	}
	var turns []turn
	for name, describe := range map[string]func(*int64) shard.Value{
		"JSON":    shard.JSON[int64],
		"scalars": shard.Scalar[int64],
	} {
		numbers, state := slices.Clone(saved), shard.State{}
		for i := range numbers {
			state[fmt.Sprint("value", i)] = describe(&numbers[i])
		}
		if err := r.importState(ctx, name, state); err != nil {
			return err
		}
		turns = append(turns, func(ctx context.Context) error {
			clear(numbers)
			seconds, stats, err := r.coldRestore(ctx, name, state, blobfake.Link{Latency: 20 * time.Millisecond})
			b.record("restore: "+name, "s", seconds)
			b.record("reads: "+name, "requests", float64(stats.Requests[blobfake.Get]))
			if err == nil && !slices.Equal(numbers, saved) {
				err = errors.New("the numbers that were restored are not those that were saved")
			}
			return err
		})
	}
	err = b.interleave(ctx, 0, turns...)
	b.atMost("restore of 300 JSON values / of 300 scalars", b.median("restore: JSON")/b.median("restore: scalars"), 2)
	return err
}

// importState makes a run whose one checkpoint is the state, uncompressed.
func (r *remote) importState(ctx context.Context, name string, state shard.State) error {
	store, err := r.open(ctx, name)
	if err != nil {
		return err
	}
	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOff}})
	if err == nil {
		_, err = run.Import(ctx, state, checkpoint.ImportOptions{})
	}
	return err
}

// coldRestore has a new client load a run's latest checkpoint over a link.
func (r *remote) coldRestore(ctx context.Context, name string, state shard.State, link blobfake.Link) (float64, blobfake.Stats, error) {
	store, err := r.open(ctx, name)
	if err == nil {
		_, err = r.set(conditions{Link: link})
	}
	if err != nil {
		return 0, blobfake.Stats{}, err
	}
	seconds, err := timed(func() error { return loadLatest(ctx, store, state) })
	stats, setErr := r.set(conditions{})
	return seconds, stats, errors.Join(err, setErr, store.Close())
}
