package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// team is the ranks of one job, all in this process.
type team struct {
	jobs   []*checkpoint.Job
	models []model
	states []shard.State
	steps  int64
	last   checkpoint.ID
}

// slowest runs do for all ranks at once, and returns the seconds of the slowest.
func slowest(ranks int, do func(rank int) error) (float64, error) {
	errs := make([]error, ranks)
	start := time.Now()
	var wg sync.WaitGroup
	for rank := 1; rank < ranks; rank++ {
		wg.Go(func() { errs[rank] = do(rank) })
	}
	errs[0] = do(0)
	wg.Wait()
	return time.Since(start).Seconds(), errors.Join(errs...)
}

// newTeam joins a rank for each model.
func newTeam(ctx context.Context, cfg checkpoint.Config, models ...model) (*team, error) {
	t := &team{jobs: make([]*checkpoint.Job, len(models)), models: models, states: make([]shard.State, len(models))}
	_, err := t.each(func(rank int) (err error) {
		cfg := cfg
		cfg.Rank, cfg.World = rank, len(models)
		t.states[rank] = models[rank].state()
		t.jobs[rank], err = checkpoint.Join(ctx, cfg)
		return err
	})
	if err != nil {
		t.jobs = slices.DeleteFunc(t.jobs, func(j *checkpoint.Job) bool { return j == nil })
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *team) each(do func(rank int) error) (float64, error) {
	if len(t.jobs) == 0 {
		return 0, nil
	}
	return slowest(len(t.jobs), do)
}

// save changes the state and saves it. It returns the seconds until the call
// returned, and until the save was synced.
func (t *team) save(ctx context.Context, mode checkpoint.Mode) (stall, synced float64, err error) {
	for _, m := range t.models {
		m.step()
	}
	return t.saveAsIs(ctx, mode)
}

func (t *team) saveAsIs(ctx context.Context, mode checkpoint.Mode) (stall, synced float64, err error) {
	t.steps++
	stalls := make([]float64, len(t.jobs))
	synced, err = t.each(func(rank int) error {
		start := time.Now()
		id, err := t.jobs[rank].SaveWith(ctx, t.steps, t.states[rank], checkpoint.SaveOptions{Mode: mode})
		stalls[rank] = time.Since(start).Seconds()
		if rank == 0 {
			t.last = id
		}
		return errors.Join(err, t.jobs[rank].WaitLocal(ctx))
	})
	return slices.Max(stalls), synced, err
}

// drain returns the seconds until every rank knows that the last save committed.
func (t *team) drain(ctx context.Context) (float64, error) {
	return t.each(func(rank int) error { return t.jobs[rank].Wait(ctx, t.last) })
}

// cycle saves and drains, and returns the seconds of each.
func (t *team) cycle(ctx context.Context) (save, drain float64, err error) {
	if save, _, err = t.save(ctx, checkpoint.ModeSync); err == nil {
		drain, err = t.drain(ctx)
	}
	return save, drain, err
}

// restore loads the last save, which must be of the state as it is now.
func (t *team) restore(ctx context.Context) (float64, error) {
	return restored(t.models, func() (float64, error) {
		return t.each(func(rank int) error {
			_, _, err := t.jobs[rank].Restore(ctx, t.states[rank])
			return err
		})
	})
}

// restoreFromSpool is restore with nothing of the spool in the page cache, and
// an error if any bytes come from the store.
func (t *team) restoreFromSpool(ctx context.Context, spool string) (float64, error) {
	if err := evict(spool); err != nil {
		return 0, err
	}
	seconds, err := t.restore(ctx)
	for _, j := range t.jobs {
		if j.Stats().DownloadedBytes > 0 {
			err = errors.Join(err, errors.New("a restore from the spool went to the store"))
		}
	}
	return seconds, err
}

// restored changes the models, and checks that load puts them back.
func restored(models []model, load func() (float64, error)) (float64, error) {
	var want []uint64
	for _, m := range models {
		want = append(want, m.digest())
		m.step()
	}
	seconds, err := load()
	for i, m := range models {
		if err == nil && m.digest() != want[i] {
			err = errors.New("the state that was restored is not the one that was saved")
		}
	}
	return seconds, err
}

func (t *team) Close() error {
	_, err := t.each(func(rank int) error { return t.jobs[rank].Close() })
	return err
}
