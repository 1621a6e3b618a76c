package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// idleResult is what a simulated job did between its saves, and at its end.
type idleResult struct {
	Rate     float64 // requests a second, while it only trained
	Messages []int   // objects in group/, at each save
	Stop     float64 // seconds from a request to one rank until all had committed and closed
}

const (
	defaultGrace = 30 * time.Second
	idleSaves    = 7
)

// idle simulates a job that listens for a stop, and whose steps keep changing in length, so
// that its ranks keep agreeing on a new number of steps between saves.
func (b *bench) idle(ctx context.Context) error {
	r, err := askRole[int, idleResult](ctx, idleRole, b.world)
	if err != nil {
		return err
	}
	for _, n := range r.Messages {
		b.record("in group/ at a save", "objects", float64(n))
	}
	b.atMost(fmt.Sprintf("requests a second of %d idle ranks", b.world), r.Rate, 250)
	b.atMost("seconds until one rank's stop has committed", r.Stop, defaultGrace.Seconds())
	b.atMost("objects in group/ at the last save / at the third", float64(r.Messages[idleSaves-1])/float64(r.Messages[2]), 1.1)
	return nil
}

// idleJob is the state of that simulation. Its ranks take their steps together, as a collective
// would make them.
type idleJob struct {
	store *memstore.Store
	jobs  []*checkpoint.Job
	step  int64
}

func simulateIdle(ctx context.Context, world int, store *memstore.Store) (r idleResult, err error) {
	var requests atomic.Int64
	counted := memstore.Intercept(store, func(ctx context.Context, _ memstore.Op, do func(context.Context) error) error {
		requests.Add(1)
		return afterLatency(ctx, do)
	})
	j, stop := idleJob{store: store, jobs: make([]*checkpoint.Job, world)}, make(chan struct{})
	_, err = slowest(world, func(rank int) (err error) {
		schedule := checkpoint.Schedule{Every: 10 * time.Minute, Stop: make(chan struct{})}
		if rank == world/2 {
			schedule.Stop = stop
		}
		j.jobs[rank], err = checkpoint.Join(ctx, checkpoint.Config{Store: counted, Rank: rank, World: world, Schedule: schedule})
		return err
	})
	if err != nil {
		return r, err
	}

	// The first minute is left out, and nothing is due before the fifth.
	const idleTime = 3 * time.Minute
	err = j.trainFor(ctx, time.Minute)
	before := requests.Load()
	err = errors.Join(err, j.trainFor(ctx, idleTime))
	r.Rate = float64(requests.Load()-before) / idleTime.Seconds()

	for err == nil && len(r.Messages) < idleSaves {
		var due checkpoint.Due
		due, err = j.train(ctx, time.Duration(10+len(r.Messages)%2*5)*time.Second)
		if due.Save {
			r.Messages = append(r.Messages, j.countMessages())
		}
	}
	err = errors.Join(err, j.trainFor(ctx, time.Minute))

	close(stop)
	r.Stop, err = timed(func() error {
		for due := (checkpoint.Due{}); err == nil && !due.Stop; {
			due, err = j.train(ctx, time.Second)
		}
		_, closeErr := slowest(world, func(rank int) error { return j.jobs[rank].Close() })
		return errors.Join(err, closeErr)
	})
	return r, err
}

func (j *idleJob) trainFor(ctx context.Context, d time.Duration) (err error) {
	const stepTime = 10 * time.Second
	for ; d > 0 && err == nil; d -= stepTime {
		_, err = j.train(ctx, stepTime)
	}
	return err
}

// train takes one step on every rank, and saves if that is due.
func (j *idleJob) train(ctx context.Context, stepTime time.Duration) (checkpoint.Due, error) {
	if err := wait.Sleep(ctx, stepTime); err != nil {
		return checkpoint.Due{}, err
	}
	j.step++
	answers := make([]checkpoint.Due, len(j.jobs))
	_, err := slowest(len(j.jobs), func(rank int) (err error) {
		answers[rank], err = j.jobs[rank].Due(ctx, j.step)
		if err == nil && answers[rank].Save {
			_, err = j.jobs[rank].Save(ctx, j.step, shard.State{"step": shard.Scalar(&j.step)})
		}
		return err
	})
	return answers[0], err
}

func (j *idleJob) countMessages() (n int) {
	for _, name := range j.store.Names() {
		if strings.HasPrefix(name, "group/") {
			n++
		}
	}
	return n
}
