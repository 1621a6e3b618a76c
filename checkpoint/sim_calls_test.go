package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// TestSimCalls crowds into one launch the ways in which ranks' calls can part: steps
// saved again and again, failures, lone repeats, waits and restores, with ranks far
// out of step and through outages. No checkpoint may be a mix, no call may hang, and
// later steps must commit. It runs a tenth of the seeds.
func TestSimCalls(t *testing.T) {
	first, seeds := *simFirst, max(*simSeeds/10, 1)
	if *simSeed != 0 {
		first, seeds = *simSeed, 1
	}
	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onSite(t, func(s *site) { newCaller(s, newSimRand(uint64(seed), 0)).run() })
		})
	}
}

// hang is longer than any call should take on a healthy store.
const hang = 2 * time.Minute

// caller makes the calls of all the ranks of a launch.
type caller struct {
	versioned
	rng     *simRand
	step    int64
	version byte
	opts    checkpoint.SaveOptions
	outage  bool
}

func newCaller(s *site, rng *simRand) *caller {
	s.config.Spool, s.config.SpoolSaves = simPick(rng, "", testSpool, testSpool, testSpool), 3+rng.IntN(4)
	kind := simPick(rng, "tensor", "binary", "stream")
	m := versioned{s.launch(2 + rng.IntN(2)), versionKinds[kind]}
	s.Logf("%d ranks, a %s, and a spool %q of %d", len(m.jobs), kind, s.config.Spool, s.config.SpoolSaves)
	return &caller{versioned: m, rng: rng, step: 1, version: 1}
}

func (c *caller) run() {
	for range 2 + c.rng.IntN(7) {
		c.chooseSave()
		if c.rng.chance(0.2) {
			c.toggleOutage()
		}
		c.saveUnevenly()
		if !c.outage && c.rng.chance(0.12) {
			c.Log("restore")
			c.within(hang, func() {
				c.ok(c.each(func(job *checkpoint.Job) error {
					_, _, err := job.RestoreFunc(c.ctx, func(context.Context, *checkpoint.Snapshot) error { return nil })
					return err
				})...)
			})
		}
	}
	c.heal()
	c.finish(simPick(c.rng, "close", "train on", "crash"))
}

// chooseSave moves on to the same save again, a new state of its step, or another step.
func (c *caller) chooseSave() {
	c.opts.Mode = simPick(c.rng, checkpoint.ModeSync, checkpoint.ModeCopy, checkpoint.ModeBorrow)
	if c.rng.chance(0.25) {
		return
	}
	c.version++
	c.step = max(c.step+simPick[int64](c.rng, 0, 0, -1, 1, 1, 1), 1)
	c.opts.LocalOnly = c.config.Spool != "" && c.rng.chance(0.3)
}

func (c *caller) toggleOutage() {
	c.outage = !c.outage
	cut := c.rng.IntN(len(c.jobs) + 1) // or all ranks
	c.Logf("outage %t of rank %d", c.outage, cut)
	c.heal()
	if c.outage {
		c.fail(errOutage, func(rank int, _ memstore.Op) bool { return rank == cut || cut == len(c.jobs) })
	}
}

func (c *caller) saveOnce(rank int, opts checkpoint.SaveOptions, cancelled bool) (checkpoint.ID, error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if cancelled {
		opts.Mode = checkpoint.ModeSync
		cancel()
	}
	id, err := c.jobs[rank].SaveWith(ctx, c.step, shard.State{"v": shard.PerRank(c.value(new(c.version)))}, opts)
	return id, errors.Join(err, c.jobs[rank].WaitLocal(c.ctx))
}

// saveUnevenly has each rank come late, fail, repeat or wait, as it likes.
func (c *caller) saveUnevenly() {
	anyWaits := !c.outage && c.rng.chance(0.25)
	rngs, traces := make([]*simRand, len(c.jobs)), make([]string, len(c.jobs))
	for rank := range rngs {
		rngs[rank] = c.rng.fork()
	}
	errs := parallel(len(c.jobs), func(rank int) error {
		rng := rngs[rank]
		time.Sleep(simPick(rng, 0, 0, 300*time.Millisecond, 6*time.Second))
		id, err := c.saveOnce(rank, c.opts, rng.chance(0.25))
		traces[rank] = fmt.Sprintf("%s ok %t", id, err == nil)
		if err != nil && rng.chance(0.5) {
			id, err = c.saveOnce(rank, c.opts, false)
			traces[rank] += fmt.Sprintf(", again %s ok %t", id, err == nil)
		}
		if !anyWaits || rng.chance(0.5) {
			return nil
		}
		traces[rank] += ", waits"
		return c.checkWait(rank, id, err == nil)
	})
	c.Logf("step %d, version %d, local-only %t: %s", c.step, c.version, c.opts.LocalOnly, strings.Join(traces, " | "))
	c.ok(errs...)
}

func (c *caller) checkWait(rank int, id checkpoint.ID, saved bool) error {
	ctx, cancel := context.WithTimeout(c.ctx, hang)
	defer cancel()
	switch err := c.jobs[rank].Wait(ctx, id); {
	case ctx.Err() != nil:
		return fmt.Errorf("rank %d hung: %w", rank, err)
	case err == nil && saved && !slices.Contains(c.versions(), c.version):
		return fmt.Errorf("rank %d was told that %s had committed, and version %d has not", rank, id, c.version)
	}
	return nil
}

func (c *caller) finish(how string) {
	c.Log(how)
	if how == "close" {
		c.within(hang, func() { c.each((*checkpoint.Job).Close) })
		c.versions()
		return
	}
	for range 3 {
		c.step, c.version = c.step+1, c.version+1
		c.Log(parallel(len(c.jobs), func(rank int) error { return second(c.saveOnce(rank, checkpoint.SaveOptions{}, false)) }))
		if how == "train on" {
			time.Sleep(15 * time.Second)
		}
	}
	if how == "crash" {
		c.crash()
		c.launch(len(c.jobs))
	}
	if got := c.versions(); !slices.Contains(got, c.version) && (how == "train on" || c.config.Spool != "") {
		c.Errorf("the last save is not among the versions %v: %s", got, c.jobs[0].Stats().LastLoss)
	}
}
