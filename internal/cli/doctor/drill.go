package doctor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// drill takes a run through its life: a job saves, is killed and restored, and its checkpoints
// are copied and pruned. Each check goes on from the one before.
type drill struct {
	*exam
	orders orders
	store  tier.Store
	run    *checkpoint.Run

	job    *exec.Cmd // nil unless it is running
	lines  *bufio.Scanner
	stderr strings.Builder
}

func (d *drill) save(ctx context.Context) Check {
	spool, err := os.MkdirTemp(d.Spool, "cairn-doctor-")
	if err != nil {
		return failed(err, otherSpool+", and give it as --spool")
	}
	d.store, d.orders = d.scratch("run"), orders{Dir: d.name("run"), Spool: spool, RowBytes: max(d.Size/ranks, 1)}
	err = d.startJob()
	if err == nil {
		err = d.awaitSave(ctx)
	}
	if err != nil {
		return failed(err, reportIt)
	}
	return passed("%d ranks joined, and committed %s", ranks, units.FormatBytes(ranks*d.orders.RowBytes))
}

func (d *drill) startJob() error {
	job, err := d.Trainer()
	if err != nil {
		return err
	}
	job.Stderr = &d.stderr
	in, inErr := job.StdinPipe() // It stays open for as long as the job is wanted.
	out, outErr := job.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := job.Start(); err != nil {
		return err
	}
	d.job, d.lines = job, bufio.NewScanner(out)
	return json.NewEncoder(in).Encode(d.orders)
}

// awaitSave returns when the job has made its next save.
func (d *drill) awaitSave(ctx context.Context) error {
	process := d.job.Process
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()
	if d.lines.Scan() {
		return nil
	}
	d.killJob()
	return fmt.Errorf("the job ended early: %s", strings.TrimSpace(d.stderr.String()))
}

func (d *drill) killJob() {
	if d.job != nil {
		_ = d.job.Process.Kill() // It may have ended already.
		_ = d.job.Wait()         // The error is that it was killed.
		d.job = nil
	}
}

// end leaves no process and no spool behind.
func (d *drill) end() {
	d.killJob()
	if d.orders.Spool != "" {
		_ = os.RemoveAll(d.orders.Spool) // At worst a temporary directory stays.
	}
}

func (d *drill) kill(ctx context.Context) Check {
	if err := d.awaitSave(ctx); err != nil {
		return failed(err, reportIt)
	}
	d.killJob()
	var err error
	d.run, err = checkpoint.OpenRun(ctx, d.store, checkpoint.RunOptions{})
	if err != nil {
		return failed(err, reportIt)
	}
	latest, err := d.run.Find(ctx, checkpoint.Latest())
	if err != nil {
		return failed(err, reportIt)
	}
	return passed("killed the job with step %d in its spool, and step %d in the store", lastStep, latest.Step)
}

func (d *drill) restore(ctx context.Context) Check {
	jobs, err := d.orders.join(ctx, d.store)
	defer jobs.abort()
	if err != nil {
		return failed(err, reportIt)
	}
	defer context.AfterFunc(ctx, jobs.abort)()
	err = jobs.each(ctx, func(ctx context.Context, job *checkpoint.Job) error {
		row := make([]byte, d.orders.RowBytes)
		if _, _, err := job.Restore(ctx, d.orders.state(row, job.Rank())); err != nil {
			return err
		}
		return errors.Join(d.compare(row, job.Rank()), job.Close())
	})
	if err == nil {
		err = d.checkLatest(ctx, d.run)
	}
	if err != nil {
		return failed(err, reportIt)
	}
	return passed("step %d came back bit for bit, from the spool and from the store alone", lastStep)
}

func (d *drill) compare(row []byte, rank int) error {
	if !bytes.Equal(row, d.orders.row(lastStep, rank)) {
		return fmt.Errorf("what came back is not what rank %d saved at step %d", rank, lastStep)
	}
	return nil
}

// checkLatest reads all of a run's latest checkpoint from its store.
func (d *drill) checkLatest(ctx context.Context, run *checkpoint.Run) error {
	snapshot, err := run.Open(ctx, checkpoint.Latest())
	if err != nil {
		return err
	}
	n := int(d.orders.RowBytes)
	rows := make([]byte, ranks*n)
	err = errors.Join(snapshot.Load(ctx, d.orders.state(rows, 0)), snapshot.Close())
	for rank := 0; rank < ranks && err == nil; rank++ {
		err = d.compare(rows[rank*n:][:n], rank)
	}
	return err
}

func (d *drill) copy(ctx context.Context) Check {
	other, err := checkpoint.OpenRun(ctx, d.scratch("copy"), checkpoint.RunOptions{})
	if err == nil {
		_, err = other.CopyFrom(ctx, d.run, checkpoint.CopyOptions{})
	}
	if err == nil {
		err = d.checkLatest(ctx, other)
	}
	if err != nil {
		return failed(err, reportIt)
	}
	return passed("a copy in another store has the same bits")
}

func (d *drill) prune(ctx context.Context) Check {
	plan, err := d.run.Prune(ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 1}})
	if err == nil {
		err = d.checkOneSaveIsLeft(ctx)
	}
	if err == nil {
		err = d.checkLatest(ctx, d.run)
	}
	if err != nil {
		return failed(err, reportIt)
	}
	return passed("freed %s, and left the latest checkpoint whole", units.FormatBytes(plan.Freed))
}

func (d *drill) checkOneSaveIsLeft(ctx context.Context) error {
	cat, err := catalog.Load(ctx, d.store)
	if err != nil {
		return err
	}
	saves, err := catalog.ListSaves(ctx, object.WithUnfinished(d.store), cat.Run)
	if err == nil && len(saves) != 1 {
		err = fmt.Errorf("one checkpoint was to be kept, and the store has objects of the saves %v", saves)
	}
	return err
}
