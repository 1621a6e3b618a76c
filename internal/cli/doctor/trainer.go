package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

const (
	ranks    = 2
	lastStep = 2 // The job is killed as soon as this step is in the spool.
)

// orders tell the job where to save, and how much.
type orders struct {
	Dir      string // below the store
	Spool    string
	RowBytes int64 // for each rank
}

// Train is the job of the full checks, with all its ranks. It reads its orders from in, commits
// one step, and spools the next. It writes a line to out after each. It goes on uploading until it
// is killed, or until in ends, which means that the doctor has gone.
func Train(ctx context.Context, store tier.Store, in io.Reader, out io.Writer) error {
	var o orders
	if err := json.NewDecoder(in).Decode(&o); err != nil {
		return fmt.Errorf("only `cairn doctor --full` runs this: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, in) // However it ends, nobody is there any more.
		cancel()
	}()
	jobs, err := o.join(ctx, store.(tier.Nester).Below(o.Dir))
	defer jobs.abort()
	if err != nil {
		return err
	}
	for step := int64(1); step <= lastStep; step++ {
		err := jobs.each(ctx, func(ctx context.Context, job *checkpoint.Job) error {
			id, err := job.Save(ctx, step, o.state(o.row(step, job.Rank()), job.Rank()))
			if err == nil && step < lastStep {
				err = job.Wait(ctx, id)
			}
			return err
		})
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "saved", step)
	}
	<-ctx.Done()
	return ctx.Err()
}

// row returns a rank's part of the state at a step. Nothing can compress it, or borrow it from another step.
func (o orders) row(step int64, rank int) []byte {
	data := make([]byte, o.RowBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(step), byte(rank)}).Read(data) // It never fails.
	return data
}

func (o orders) state(rows []byte, first int) shard.State {
	return shard.State{"weights": shard.Rows(shard.Mem(rows), first, ranks, int(o.RowBytes))}
}

// team is the ranks of one launch. One that has not joined is nil.
type team [ranks]*checkpoint.Job

func (o orders) join(ctx context.Context, store tier.Store) (jobs team, err error) {
	g, ctx := errgroup.WithContext(ctx)
	for rank := range jobs {
		g.Go(func() (err error) {
			jobs[rank], err = checkpoint.Join(ctx, checkpoint.Config{Store: store, Spool: o.Spool, Rank: rank, World: ranks})
			return err
		})
	}
	err = g.Wait()
	return jobs, err
}

func (t team) each(ctx context.Context, do func(context.Context, *checkpoint.Job) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, job := range t {
		g.Go(func() error { return do(ctx, job) })
	}
	return g.Wait()
}

func (t team) abort() {
	for _, job := range t {
		if job != nil {
			job.Abort()
		}
	}
}
