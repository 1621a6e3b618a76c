package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

type scaleRequest struct{ Ranks, Tensors int }

type scaleResult struct {
	Requests      map[string]int     // by phase, and by kind
	Seconds       map[string]float64 // of virtual time, by phase
	Total         int
	PeakRate      int // on any one object, in any one second
	ManifestBytes int
	CommitSeconds float64 // of real time
}

// scale takes jobs of three sizes through join, two saves and a restore.
func (b *bench) scale(ctx context.Context) error {
	var results []scaleResult
	peak := 0
	for _, ranks := range []int{b.world / 16, b.world / 4, b.world} {
		r, err := askRole[scaleRequest, scaleResult](ctx, scaleRole, scaleRequest{ranks, b.world})
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%d ranks", ranks)
		for _, what := range slices.Sorted(maps.Keys(r.Requests)) {
			b.record(what+": "+name, "requests", float64(r.Requests[what]))
		}
		for _, phase := range slices.Sorted(maps.Keys(r.Seconds)) {
			b.record("virtual time of "+phase+": "+name, "s", r.Seconds[phase])
		}
		b.record("all, for each rank: "+name, "requests", float64(r.Total)/float64(ranks))
		b.record("peak on one object: "+name, "requests/s", float64(r.PeakRate))
		results, peak = append(results, r), max(peak, r.PeakRate)
	}
	largest, ranks := results[2], fmt.Sprintf(", %d ranks", b.world)
	b.atMost("seconds for coverage and manifest"+ranks, largest.CommitSeconds, 2)
	b.atMost("KiB of manifest"+ranks, float64(largest.ManifestBytes)/1024, 1024)
	b.atMost("requests a rank"+ranks+" / a quarter as many", float64(largest.Total)/float64(b.world)/(float64(results[1].Total)/float64(b.world/4)), 1.1)
	b.atMost("requests a second on any one object", float64(peak), 1500)
	return nil
}

// tally counts requests, and delays each as a store in the same region would.
type tally struct {
	scaleResult
	mu     sync.Mutex
	phase  string
	recent map[string][]time.Time // by object, for the last second
}

func (t *tally) hook(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
	t.mu.Lock()
	now, times := time.Now(), t.recent[op.Name]
	for len(times) > 0 && now.Sub(times[0]) >= time.Second {
		times = times[1:]
	}
	t.recent[op.Name] = append(times, now)
	t.PeakRate = max(t.PeakRate, len(times)+1)
	t.Requests["in "+t.phase]++
	t.Requests["of kind "+op.Kind]++
	t.Total++
	t.mu.Unlock()
	return afterLatency(ctx, do)
}

func (t *tally) during(phase string, do func() error) (err error) {
	t.mu.Lock()
	t.phase = phase
	t.mu.Unlock()
	t.Seconds[phase], err = timed(do)
	return err
}

// simulateScale gives each rank one row of every tensor, and no spool.
func simulateScale(ctx context.Context, q scaleRequest, store *memstore.Store) (scaleResult, error) {
	const width = 2
	models, whole := make([]model, q.Ranks), []int{q.Ranks, width}
	rows := randomModel(q.Tensors, shard.F32.Size(width))
	for rank := range models {
		models[rank] = slices.Clone(rows)
		for i := range rows {
			t := &models[rank][i]
			t.whole, t.first, t.data = whole, rank, slices.Clone(t.data)
		}
	}
	count := &tally{recent: map[string][]time.Time{}, scaleResult: scaleResult{Requests: map[string]int{}, Seconds: map[string]float64{}}}
	var t *team
	err := count.during("join", func() (err error) {
		t, err = newTeam(ctx, checkpoint.Config{Store: memstore.Intercept(store, count.hook)}, models...)
		return err
	})
	if err != nil {
		return scaleResult{}, err
	}
	save := func() error { _, _, err := t.cycle(ctx); return err }
	err = errors.Join(
		count.during("first save", save),
		count.during("later save", save),
		count.during("restore", func() error { _, err := t.restore(ctx); return err }),
		count.during("close", t.Close),
	)
	return count.scaleResult, err
}

// timeCommit does rank 0's part of the last save again, by the real clock and
// with nothing remembered: it reads every layout, checks coverage, and writes
// the manifest.
func (r *scaleResult) timeCommit(ctx context.Context, store *memstore.Store) error {
	cat, err := catalog.Load(ctx, store)
	if err != nil {
		return err
	}
	row := cat.Latest()
	manifest := cat.Locate(row.ID).Path(format.ManifestFile)
	if err := store.Remove(ctx, manifest); err != nil {
		return err
	}
	committer := commit.Committer{Store: store, Term: cat.Term()}
	r.CommitSeconds, err = timed(func() error { return committer.Commit(ctx, commit.Request{ID: row.ID, World: row.World}) })
	data, written := store.Get(manifest)
	r.ManifestBytes = len(data)
	if !written {
		err = errors.Join(err, errors.New("the commit wrote no manifest"))
	}
	return err
}
