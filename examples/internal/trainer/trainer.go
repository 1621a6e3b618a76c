// Package trainer is the program behind examples/train and examples/quickstart.
// This file is the part to copy: join, restore, save when due, close.
package trainer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/model"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier/open"
)

func run(ctx context.Context, opts options) error {
	store, err := open.URL(ctx, opts.store)
	if err != nil {
		return err
	}
	job, err := checkpoint.Join(ctx, checkpoint.Config{ // rank and world size come from the launcher
		Store:      store,
		Spool:      opts.spool,
		FastResume: true,
		Peers:      checkpoint.Peers{Copies: opts.peers, Addr: opts.peerAddr},
		Keep:       retention.Policy{Last: opts.keep},
		Schedule: checkpoint.Schedule{
			EverySteps:      opts.every,
			LocalEverySteps: opts.localEvery,
			Signals:         []os.Signal{syscall.SIGTERM},
			SpotURL:         opts.spotURL,
		},
		Timeout:      opts.timeout,
		DrainTimeout: opts.timeout,
		Logger:       slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	// When the first rank exits after a stop, srun sends the others SIGTERM. The job catches that only
	// until Close, and a rank that died of it afterwards would hide the stop's exit status.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	t := trainer{options: opts, job: job, model: model.New(job.Rank(), job.World())}
	// Close waits for the last save to commit, so its error matters.
	if err := errors.Join(t.train(ctx), job.Close()); err != nil {
		return fmt.Errorf("rank %d: %w", job.Rank(), err)
	}
	t.reportCommit()
	fmt.Printf("rank %d step %d digest %s\n", job.Rank(), t.step, t.model.Digest())
	if t.step < t.steps {
		return checkpoint.ErrStopped // The job has saved, and is to be started again.
	}
	return nil
}

type trainer struct {
	options
	job         *checkpoint.Job
	model       *model.Model
	step        int64  // the last one taken
	commits     int64  // reported so far
	protected   int64  // the last step reported so
	unprotected string // the last reason reported
}

func (t *trainer) train(ctx context.Context) error {
	state := t.model.State()
	from, found, err := t.job.Restore(ctx, state)
	if err != nil {
		return err
	}
	if found {
		t.step = from.Step
		t.reportResume(from)
	} else {
		fmt.Println("fresh run")
	}

	for t.step < t.steps {
		t.step++
		started := time.Now()
		loss := t.model.Train(t.step)
		time.Sleep(t.stepTime - time.Since(started))

		due, err := t.job.Due(ctx, t.step)
		if err != nil {
			return err
		}
		if t.step == t.steps {
			due = checkpoint.Due{Save: true}
		}
		if due.Save {
			if _, err := t.job.SaveWith(ctx, t.step, state, checkpoint.SaveOptions{LocalOnly: due.LocalOnly}); err != nil {
				return err
			}
			t.reportSave(loss)
		}
		t.reportProtection()
		t.reportCommit()
		if due.Stop {
			break
		}
	}
	return nil
}

// reportResume says where the state came from, and whether the store has it yet.
func (t *trainer) reportResume(from checkpoint.Restored) {
	status := "already committed"
	if from.Pending {
		status = "not committed yet"
	}
	fmt.Println("resumed from step", from.Step)
	fmt.Printf("rank %d read %d bytes from its spool, %d from peers and %d from the store; %s\n",
		t.job.Rank(), from.SpoolBytes, from.PeerBytes, from.StoreBytes, status)
}

// reportSave announces a save that survives a crash of this process.
func (t *trainer) reportSave(loss float64) {
	where := "local"
	if t.spool == "" {
		where = "uploaded"
	}
	fmt.Printf("rank %d step %d %s, loss %.4f\n", t.job.Rank(), t.step, where, loss)
}

// reportProtection announces the newest save that survives the loss of one node, or why
// the peers cannot see to that.
func (t *trainer) reportProtection() {
	if t.peers == 0 {
		return
	}
	stats := t.job.Stats()
	if stats.Protected && stats.ProtectedStep > t.protected {
		t.protected = stats.ProtectedStep
		fmt.Printf("rank %d step %d protected\n", t.job.Rank(), t.protected)
	}
	if stats.Unprotected != "" && stats.Unprotected != t.unprotected {
		fmt.Printf("rank %d is unprotected: %s\n", t.job.Rank(), stats.Unprotected)
	}
	t.unprotected = stats.Unprotected
}

// reportCommit announces the newest save that survives the loss of every node.
func (t *trainer) reportCommit() {
	if stats := t.job.Stats(); stats.Commits > t.commits {
		t.commits = stats.Commits
		fmt.Printf("rank %d step %d committed\n", t.job.Rank(), stats.CommittedStep)
	}
}
