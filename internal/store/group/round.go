package group

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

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

// Gather is for rank 0. It waits for the vote of every other rank, and returns the votes by
// rank, with own as the first. If the wait fails, the error names the ranks that are missing.
func Gather[V any](ctx context.Context, g Group, round string, own V) ([]V, error) {
	votes, have := make([]V, g.World), make([]bool, g.World)
	votes[0], have[0] = own, true
	missing := func() format.Ranks { return format.Missing(g.World, func(rank int) bool { return have[rank] }) }
	if g.World == 1 {
		return votes, nil
	}
	err := wait.Until(ctx, g.polls(1+g.World/16), g.patience(), func() (bool, error) {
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

// Absent says whom a round is waiting for, in words for an error message. It is called
// after a wait has timed out, so its request may outlive ctx by a few seconds.
func (g Group) Absent(ctx context.Context, round string) string {
	ctx, cancel := wait.Detach(ctx)
	defer cancel()
	voters, err := g.Voters(ctx, round)
	if err != nil {
		return "the store"
	}
	missing := format.Missing(g.World, func(rank int) bool { return rank == 0 || voters[rank] })
	if missing == nil { // all have voted, and the outcome is late
		missing = format.RanksOf([]int{0})
	}
	return fmt.Sprintf("%s of %d", missing.Named(), g.World)
}

// outcome is rank 0's answer in a round.
type outcome[O any] struct {
	Value   O             `json:"value"`
	Failure *fault.Remote `json:"failure,omitempty"`
}

// Broadcast calls decide on rank 0, and returns its result on every rank. If decide fails,
// the other ranks get its error, wrapped in [fault.ErrPeer].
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
	// Decide may have failed because ctx ended. If this post fails too, the others time out.
	ctx, cancel := wait.Detach(ctx)
	defer cancel()
	_ = Post(ctx, g, name, outcome[O]{Failure: fault.ToRemote(err)})
	return value, err
}

// Agree runs a round. Every rank calls it with its vote, rank 0 calls decide on all the
// votes, and every rank gets the result.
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
