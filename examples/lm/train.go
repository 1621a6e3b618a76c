package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"syscall"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

// train is the life of one rank. Its rank and the world size come from the launcher.
func train(ctx context.Context, opts options) error {
	store, err := open.URL(ctx, opts.store)
	if err != nil {
		return err
	}
	job, err := checkpoint.Join(ctx, checkpoint.Config{
		Store:         store,
		Spool:         opts.spool,
		FastResume:    true,
		StrictRestore: true, // A saved value that no rank loads is then an error.
		Keep:          retention.Policy{Last: 2, Best: []retention.Best{{Metric: heldOutLoss, N: 1}}},
		Schedule: checkpoint.Schedule{
			LastStep:   opts.steps,
			EverySteps: opts.every,
			Signals:    []os.Signal{syscall.SIGTERM, os.Interrupt},
		},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	t := newTrainer(opts, job.Rank(), job.World())
	if err := t.run(ctx, job); err != nil {
		// Close could wait for a rank that has died. The next launch commits what was saved.
		job.Abort()
		return fmt.Errorf("rank %d: %w", t.rank, err)
	}
	// Close waits for the last save to commit, so its error matters.
	if err := job.Close(); err != nil {
		return fmt.Errorf("rank %d: %w", t.rank, err)
	}
	if why := job.WhyStopped(); why != "" {
		fmt.Printf("rank %d stopped at step %d: %s\n", t.rank, t.step, why)
	}
	if t.step < t.steps {
		return checkpoint.ErrStopped
	}
	return nil
}

type trainer struct {
	options
	rank, world int
	step        int64 // the last one taken
	state       *state
	gradient    *model
	samples     []sample
}

func newTrainer(opts options, rank, world int) *trainer {
	return &trainer{
		options: opts, rank: rank, world: world,
		state: newState(rank, world), gradient: newModel(), samples: corpus(1, epochSize),
	}
}

func (t *trainer) run(ctx context.Context, job *checkpoint.Job) error {
	from, found, err := job.RestoreFunc(ctx, func(ctx context.Context, snapshot *checkpoint.Snapshot) error {
		return t.state.load(ctx, snapshot, t.rank, t.world)
	})
	if err != nil {
		return err
	}
	t.step = from.Step
	if found && t.rank == 0 {
		fmt.Printf("resumed from step %d, world size %d -> %d\n", from.Step, from.World, t.world)
	}
	peers, err := connect(t.addr, t.rank, t.world)
	if err != nil {
		return err
	}
	defer peers.close()

	// Due stops the job at the last step too. The condition is for a run that had finished.
	for t.step < t.steps {
		loss, err := t.learn(peers)
		if err != nil {
			return err
		}
		due, err := job.Due(ctx, t.step)
		if err != nil {
			return err
		}
		if due.Save {
			save := checkpoint.SaveOptions{LocalOnly: due.LocalOnly, Metrics: map[string]float64{"loss": loss}}
			if _, err := job.SaveWith(ctx, t.step, shard.Of(t.state), save); err != nil {
				return err
			}
			if t.rank == 0 {
				fmt.Printf("saved step %d, epoch %d, loss %.4f\n", t.step, t.state.Data.Epoch, loss)
			}
		}
		if due.Stop {
			break
		}
	}
	return nil
}

// learn takes a step, and returns the mean loss over the batches of all ranks.
func (t *trainer) learn(peers *group) (float64, error) {
	t.step++
	weights, data := t.state.Model.flat, &t.state.Data
	batch := data.next(t.rank, t.world)
	if t.trace {
		fmt.Printf("rank %d epoch %d samples %v\n", t.rank, data.Epoch, batch)
	}
	clear(t.gradient.flat)
	var loss float32
	for _, n := range batch {
		loss += t.state.Model.backward(data.Cursor.drop(t.samples[n]), t.gradient)
	}

	// Batches may differ in size, so the count of samples travels with the gradient.
	sums := slices.Concat(t.gradient.flat, []float32{loss, float32(len(batch))})
	if err := peers.sum(sums); err != nil {
		return 0, err
	}
	gradient, loss, count := sums[:params], sums[params], sums[params+1]
	for i := range gradient {
		gradient[i] /= count
	}
	data.Left -= int(count)
	t.state.Adam.update(weights, gradient, t.rate)
	return float64(loss / count), peers.gather(weights)
}
