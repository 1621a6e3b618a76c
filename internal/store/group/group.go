// Package group lets the ranks of one generation agree through the store. There
// is one primitive: gather at rank 0, then broadcast.
//
// Messages are small create-only objects with a checksum, deleted only once their
// generation has been replaced. A round is a directory:
//
//	<round>/<rank>   a rank's vote
//	<round>.outcome  what rank 0 made of the votes
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Group is one rank's view of a generation.
type Group struct {
	Store       tier.Store
	Term        catalog.Term
	Rank, World int
	// Patience is how long a request may be blocked, by a lapsed credential say,
	// before a round fails. The default is [wait.Briefly].
	Patience time.Duration
}

func (g Group) patience() time.Duration { return cmp.Or(g.Patience, wait.Briefly) }

// Dir returns the directory of a generation's messages.
func Dir(t catalog.Term) string {
	return format.GroupDir(t.Run) + "/" + strconv.FormatInt(t.Generation, 10)
}

// path names the launch too, because a store that is reset from a copy gives a
// generation out again, perhaps while the job that first had it is still running.
func (g Group) path(name string) string {
	if !g.Term.Signed() {
		return Dir(g.Term) + "/" + name
	}
	return fmt.Sprintf("%s/%x/%s", Dir(g.Term), g.Term.Launch[:], name)
}

// VoteName names this rank's message in a round.
func (g Group) VoteName(round string) string { return round + "/" + strconv.Itoa(g.Rank) }

// Voters returns the ranks that have voted in a round.
func (g Group) Voters(ctx context.Context, round string) (map[int]bool, error) {
	infos, err := object.List(ctx, g.Store, g.path(round))
	voters := make(map[int]bool, len(infos))
	for _, info := range infos {
		if rank, ok := format.ParseNumber(info.Name); ok && rank < int64(g.World) {
			voters[int(rank)] = true
		}
	}
	return voters, err
}

// Gather waits for every other rank's vote, and returns them by rank with own
// as rank 0's.
func Gather[V any](ctx context.Context, g Group, round string, own V) ([]V, error) {
	votes, have := make([]V, g.World), make([]bool, g.World)
	votes[0], have[0] = own, true
	missing := func() format.Ranks { return format.Missing(g.World, func(rank int) bool { return have[rank] }) }
	if g.World == 1 {
		return votes, nil
	}
	err := wait.Until(ctx, wait.PollBackoff(1+g.World/16), g.patience(), func() (bool, error) {
		voters, err := g.Voters(ctx, round)
		if err != nil {
			return false, err
		}
		var reads errgroup.Group
		reads.SetLimit(object.Parallel)
		for rank := range voters {
			if !have[rank] {
				reads.Go(func() (err error) {
					votes[rank], have[rank], err = Read[V](ctx, g, round+"/"+strconv.Itoa(rank))
					return err
				})
			}
		}
		err = reads.Wait()
		return missing() == nil, err
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for %s of %d: %w", missing().Named(), g.World, err)
	}
	return votes, nil
}

// Absent names the ranks that a round is waiting for, for an error after the
// wait has ended. It outlives ctx briefly.
func (g Group) Absent(ctx context.Context, round string) string {
	ctx, cancel := wait.Detach(ctx)
	defer cancel()
	voters, err := g.Voters(ctx, round)
	if err != nil {
		return "the store"
	}
	missing := format.Missing(g.World, func(rank int) bool { return rank == 0 || voters[rank] })
	if missing == nil {
		missing = format.RanksOf([]int{0})
	}
	return fmt.Sprintf("%s of %d", missing.Named(), g.World)
}

type outcome[O any] struct {
	Value   O             `json:"value"`
	Failure *fault.Remote `json:"failure,omitempty"`
}

// Broadcast calls decide on rank 0, and returns its result on every rank.
func Broadcast[O any](ctx context.Context, g Group, round string, decide func() (O, error)) (O, error) {
	name := round + ".outcome"
	if g.Rank != 0 {
		o, err := Await[outcome[O]](ctx, g, name)
		if err == nil && o.Failure != nil {
			err = fmt.Errorf("%w: rank 0 says: %w", fault.ErrPeer, o.Failure)
		}
		return o.Value, err
	}
	value, err := decide()
	if g.World == 1 {
		return value, err
	}
	if err == nil {
		return value, Post(ctx, g, name, outcome[O]{Value: value})
	}
	ctx, cancel := wait.Detach(ctx)
	defer cancel()
	_ = Post(ctx, g, name, outcome[O]{Failure: fault.ToRemote(err)}) // or else the others time out
	return value, err
}

// Agree gathers a vote from every rank, and broadcasts what decide makes of them.
func Agree[V, O any](ctx context.Context, g Group, round string, vote V, decide func([]V) (O, error)) (O, error) {
	var none O
	if g.Rank != 0 {
		if err := Post(ctx, g, g.VoteName(round), vote); err != nil {
			return none, err
		}
	}
	value, err := Broadcast(ctx, g, round, func() (O, error) {
		votes, err := Gather(ctx, g, round, vote)
		if err != nil {
			return none, err
		}
		return decide(votes)
	})
	if g.Rank != 0 && errors.Is(err, fault.ErrTimeout) && !errors.Is(err, fault.ErrPeer) {
		err = fmt.Errorf("waiting for %s: %w", g.Absent(ctx, round), err)
	}
	return value, err
}
