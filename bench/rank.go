package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/azure"
)

// An order is what the benchmark tells a rank's process to do.
type order struct {
	Do        action     `json:"do"`
	Place     *placement `json:"place,omitempty"` // for doStart
	Step      int64      `json:"step"`            // for doSave
	LocalOnly bool       `json:"localOnly"`
	Copy      bool       `json:"copy"` // The save is in ModeCopy.
}

type action string

const (
	doStart  action = "start"  // Make the state, and leave the store alone.
	doResume action = "resume" // Join and restore.
	doCheck  action = "check"  // Fail unless the state is that of the restored step.
	doSave   action = "save"   // Change the state to that of a step, and save it.
	doSettle action = "settle" // Wait until the last save is synced and, if there are peers, copied.
	doCommit action = "commit" // Wait until it has committed.
	doReport action = "report" // Only answer.
)

// A setup is what all ranks of a job have in common.
type setup struct {
	Size        int // of the state, over all ranks
	Replicated  bool
	FastResume  bool
	Copies      int
	Compression checkpoint.Compression
}

// A placement is one rank's part in a launch.
type placement struct {
	setup
	Rank                       int
	Launch, Node, Store, Spool string
	LinkRate                   int64 // to the other nodes, if the process has to shape that itself
}

// An outcome is a rank's answer to an order.
type outcome struct {
	Seconds   float64 // for which training had to wait
	Restore   float64 // the part of them after Join
	Step      int64   // that was last restored or saved
	Uploading bool    // A save is on its way to the store.

	SpoolBytes, PeerBytes, StoreBytes int64   // that a restore read
	State, Peak                       int     // bytes of memory
	CPU                               float64 // seconds that the process has used, apart from changing the state
}

func (a outcome) beyond() float64 { return footprint{State: a.State, Peak: a.Peak}.beyond() }

// cairnRank is a trainer in a process of its own. Its state at a step is the initial one,
// flipped by that step, so any process can tell whether a restore is right.
type cairnRank struct {
	placement
	model   model
	initial uint64 // the digest at step 0
	state   shard.State
	step    int64
	cursor  int64 // It equals the step, and is the small value that all ranks share.
	job     *checkpoint.Job
	last    checkpoint.ID
	uploads atomic.Int32 // saves on their way to the store
	trained float64      // CPU seconds spent on changing the state
}

func serveRank(ctx context.Context) error {
	var r cairnRank
	return answer(func(o order) (outcome, error) {
		a, err := r.obey(ctx, o)
		a.Step, a.State, a.Peak, a.CPU = r.step, r.model.size(), peakResident(), cpuSeconds()-r.trained
		a.Uploading = r.uploads.Load() > 0
		return a, err
	})
}

func (r *cairnRank) obey(ctx context.Context, o order) (a outcome, err error) {
	switch o.Do {
	case doStart:
		r.start(*o.Place)
	case doResume:
		return r.resume(ctx)
	case doCheck:
		err = r.check()
	case doSave:
		a.Seconds, err = r.save(ctx, o)
	case doSettle:
		a.Seconds, err = timed(func() error { return r.settle(ctx) })
	case doCommit:
		a.Seconds, err = timed(func() error { return r.job.Wait(ctx, r.last) })
	case doReport:
	}
	return a, err
}

func (r *cairnRank) start(p placement) {
	r.placement = p
	if p.Replicated {
		r.model = newLlama(p.Size, 0, 1)
		r.state = r.model.replicated()
	} else {
		r.model = newLlama(p.Size, p.Rank, hosts)
		r.state = r.model.state()
	}
	r.state["cursor"], r.initial = shard.Scalar(&r.cursor), r.model.digest()
}

func (r *cairnRank) resume(ctx context.Context) (a outcome, err error) {
	cfg := checkpoint.Config{
		Spool: r.Spool, Keep: retention.Policy{Last: 2}, Rank: r.Rank, World: hosts, LaunchID: r.Launch,
		FastResume: r.FastResume, Transfer: checkpoint.Transfer{Compression: r.Compression},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	if r.Copies > 0 {
		cfg.Peers = checkpoint.Peers{Copies: r.Copies, Node: r.Node, Addr: os.Getenv(addrVariable)}
	}
	var from checkpoint.Restored
	a.Seconds, err = timed(func() (err error) {
		// On so slow a link, a block can lie in the sockets' buffers for longer than the default.
		cfg.Store, err = azure.Open(ctx, r.Store, azure.Options{StallTimeout: time.Minute, RetryFor: 2 * time.Minute})
		if err != nil {
			return err
		}
		r.job, err = checkpoint.Join(withLink(ctx, r.LinkRate), cfg)
		if err != nil {
			return err
		}
		a.Restore, err = timed(func() (err error) {
			from, _, err = r.job.Restore(ctx, r.state)
			return err
		})
		return err
	})
	if from.Pending {
		r.watch(ctx, from.ID)
	}
	r.step, a.SpoolBytes, a.PeerBytes, a.StoreBytes = from.Step, from.SpoolBytes, from.PeerBytes, from.StoreBytes
	return a, err
}

// flip turns the initial state into that of the current step, or back.
func (r *cairnRank) flip() {
	if r.step > 0 {
		before := cpuSeconds()
		r.model.flip(uint64(r.step))
		r.trained += cpuSeconds() - before
	}
}

func (r *cairnRank) check() error {
	r.flip()
	defer r.flip()
	if r.model.digest() != r.initial || r.cursor != r.step {
		return fmt.Errorf("the state that was restored is not that of step %d", r.step)
	}
	return nil
}

func (r *cairnRank) save(ctx context.Context, o order) (stall float64, err error) {
	r.flip()
	r.step, r.cursor = o.Step, o.Step
	r.flip()
	opts := checkpoint.SaveOptions{LocalOnly: o.LocalOnly}
	if o.Copy {
		opts.Mode = checkpoint.ModeCopy
	}
	stall, err = timed(func() (err error) {
		r.last, err = r.job.SaveWith(ctx, r.step, r.state, opts)
		return err
	})
	if err == nil && !o.LocalOnly {
		r.watch(ctx, r.last)
	}
	return stall, err
}

// watch counts a save as an upload until its fate is known.
func (r *cairnRank) watch(ctx context.Context, id checkpoint.ID) {
	r.uploads.Add(1)
	go func() {
		_ = r.job.Wait(ctx, id) // One that is skipped has left the link free too.
		r.uploads.Add(-1)
	}()
}

func (r *cairnRank) settle(ctx context.Context) error {
	if err := r.job.WaitLocal(ctx); err != nil || r.Copies == 0 {
		return err
	}
	return r.job.WaitProtected(ctx, r.last)
}
