package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/open"
)

// stop is a job's [checkpoint.Schedule.Stop]. It is made before the job, so that a signal counts
// while the ranks are joining. Go catches no signal itself: that would take it from Python's
// handlers, and make forked children deaf to it.
type stop struct {
	requested context.Context
	cancel    context.CancelFunc
}

func (*engine) newStop(_ context.Context, c *call, _ none) (any, error) {
	requested, cancel := context.WithCancel(context.Background())
	c.keep(&stop{requested, cancel})
	return nil, nil
}

func (s *stop) request(context.Context, *call, none) (any, error) {
	s.cancel()
	return nil, nil
}

func (*stop) release() error { return nil }

type job struct {
	job   *checkpoint.Job
	store tier.Store
}

type joinArgs struct {
	checkpoint.Config
	Store    string
	Stop     int64 // the number of a stop, or 0
	LogLevel slog.Level
}

func (e *engine) join(ctx context.Context, c *call, args joinArgs) (any, error) {
	cfg := args.Config
	cfg.Logger = e.log.logger(args.LogLevel)
	if args.Stop != 0 {
		s, err := find[*stop](e, args.Stop)
		if err != nil {
			return nil, err
		}
		cfg.Schedule.Stop = s.requested.Done()
	}
	var err error
	cfg.Store, err = open.URL(ctx, args.Store)
	if err != nil {
		return nil, err
	}
	j, err := checkpoint.Join(ctx, cfg)
	if err != nil {
		return nil, errors.Join(err, cfg.Store.Close())
	}
	c.keep(&job{j, cfg.Store})
	return struct{ Rank, World int }{j.Rank(), j.World()}, nil
}

// release aborts the job unless it has closed. Neither waits for a write that hangs, so the borrowed
// buffers are free only after WaitLocal.
func (j *job) release() error {
	j.job.Abort()
	_ = j.job.WaitLocal(context.Background()) // Close has told of a failed write, and an abort asks for none.
	return j.store.Close()
}

func (j *job) close(ctx context.Context, _ *call, _ none) (any, error) {
	defer context.AfterFunc(ctx, j.job.Abort)()
	return nil, j.job.Close()
}

func (j *job) due(ctx context.Context, _ *call, args struct{ Step int64 }) (any, error) {
	due, err := j.job.Due(ctx, args.Step)
	return struct {
		checkpoint.Due
		Reason checkpoint.StopReason
	}{due, j.job.WhyStopped()}, err
}

type prepareArgs struct {
	Values []value
	Mode   checkpoint.Mode
}

func (j *job) prepare(ctx context.Context, c *call, args prepareArgs) (any, error) {
	return nil, j.job.Prepare(ctx, c.state(args.Values), args.Mode)
}

type saveArgs struct {
	checkpoint.SaveOptions
	Metrics map[string]number
	Step    int64
	Values  []value
	Failure *failure // why Python could not describe the state
}

func (j *job) save(ctx context.Context, c *call, args saveArgs) (any, error) {
	state, opts := c.state(args.Values), args.SaveOptions
	if args.Failure != nil {
		state = unsaveable(args.Failure)
	}
	opts.Metrics = convertMetrics[float64](args.Metrics)
	return j.job.SaveWith(ctx, args.Step, state, opts)
}

func (j *job) waitLocal(ctx context.Context, _ *call, _ none) (any, error) {
	return nil, j.job.WaitLocal(ctx)
}

type waitArgs struct{ ID checkpoint.ID }

func (j *job) wait(ctx context.Context, _ *call, args waitArgs) (any, error) {
	return nil, j.job.Wait(ctx, args.ID)
}

func (j *job) waitProtected(ctx context.Context, _ *call, args waitArgs) (any, error) {
	return nil, j.job.WaitProtected(ctx, args.ID)
}

func (j *job) startOver(context.Context, *call, none) (any, error) {
	j.job.StartOver()
	return nil, nil
}

func (j *job) stats(context.Context, *call, none) (any, error) {
	stats := j.job.Stats()
	return statsRecord{stats, newFailure(stats.Err)}, nil
}
