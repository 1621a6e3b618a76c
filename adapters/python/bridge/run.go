package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/open"
)

type run struct {
	run   *checkpoint.Run
	store tier.Store
}

type openArgs struct {
	checkpoint.RunOptions
	Store    string
	LogLevel slog.Level
}

func (e *engine) openRun(ctx context.Context, c *call, args openArgs) (any, error) {
	store, err := open.URL(ctx, args.Store)
	if err != nil {
		return nil, err
	}
	args.Logger = e.log.logger(args.LogLevel)
	r, err := checkpoint.OpenRun(ctx, store, args.RunOptions)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	c.keep(&run{r, store})
	return nil, nil
}

func (r *run) release() error { return r.store.Close() }

func (r *run) list(ctx context.Context, _ *call, _ none) (any, error) {
	list, err := r.run.List(ctx)
	return newCheckpointRecords(list), err
}

// which has at most one field set.
type which struct {
	Step                 *int64
	ID                   *checkpoint.ID
	Tag, Lowest, Highest *string
	NoNaN                bool
}

func (w which) selector() checkpoint.Selector {
	switch {
	case w.Step != nil:
		return checkpoint.AtStep(*w.Step)
	case w.ID != nil:
		return checkpoint.WithID(*w.ID)
	case w.Tag != nil:
		return checkpoint.Tagged(*w.Tag)
	case w.Lowest != nil:
		return checkpoint.Lowest(*w.Lowest)
	case w.Highest != nil:
		return checkpoint.Highest(*w.Highest)
	case w.NoNaN:
		return checkpoint.NoNaN()
	}
	return checkpoint.Latest()
}

func (r *run) open(ctx context.Context, c *call, w which) (any, error) {
	s, err := r.run.Open(ctx, w.selector())
	if err != nil {
		return nil, err
	}
	c.keep(&snapshot{snapshot: s, life: context.Background(), end: s.Close})
	return newSnapshotRecord(s), nil
}

type importArgs struct {
	Values []value
	Step   int64
	Force  bool
}

func (r *run) importState(ctx context.Context, c *call, args importArgs) (any, error) {
	made, err := r.run.Import(ctx, c.state(args.Values), checkpoint.ImportOptions{Step: args.Step, Force: args.Force})
	return newCheckpointRecord(made), err
}

// snapshot is a checkpoint that the caller has opened, or that a restore offers.
type snapshot struct {
	snapshot *checkpoint.Snapshot
	life     context.Context // Loads run under it.
	end      func() error
}

func (s *snapshot) release() error { return s.end() }

func (s *snapshot) load(ctx context.Context, c *call, args struct{ Values []value }) (any, error) {
	loading, cancel := context.WithCancel(s.life)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	return nil, s.snapshot.Load(loading, c.state(args.Values))
}
