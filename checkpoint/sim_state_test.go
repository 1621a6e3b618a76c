package checkpoint_test

import (
	"context"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

const (
	simRows    = 10
	simColumns = 16
)

// simState is one rank's part of a state whose every byte follows from a number,
// its version. No two saves have the same.
type simState struct {
	rank, first     int
	frozen, weights []float32 // split by rows
	slow            []float32 // replicated
	version         int
	own             [1]int64
}

func newSimState(rank, world int) *simState {
	first := rank * simRows / world
	n := ((rank+1)*simRows/world - first) * simColumns
	return &simState{rank: rank, first: first, frozen: make([]float32, 2*n), weights: make([]float32, n), slow: make([]float32, 64)}
}

func (s *simState) set(version int) *simState {
	fill := func(values []float32, first, salt int) {
		for i := range values {
			values[i] = float32(simMix(uint64(salt<<16+first+i)) % 4096)
		}
	}
	fill(s.frozen, 2*s.first*simColumns, 0)
	fill(s.weights, s.first*simColumns, 2*version+1)
	fill(s.slow, 0, 2*(version/3)+2)
	s.version, s.own[0] = version, int64(8*version+s.rank)
	return s
}

func (s *simState) shared() shard.State {
	return shard.State{
		"frozen":  shard.Rows(shard.Mem(s.frozen), s.first, simRows, 2*simColumns),
		"weights": shard.Rows(shard.Mem(s.weights), s.first, simRows, simColumns),
		"slow":    shard.Slice(s.slow),
		"version": shard.JSON(&s.version),
	}
}

func (s *simState) all() shard.State {
	state := s.shared()
	state["own"] = shard.PerRank(shard.Slice(s.own[:]))
	return state
}

func simVersion(c checkpoint.Checkpoint) int { return int(c.Metrics["version"]) }

// load loads a rank's part of a snapshot, and what the saving ranks that it
// stands in for kept for themselves. Wrong bytes fail the simulation.
func (s *sim) load(ctx context.Context, snapshot *checkpoint.Snapshot, rank, world int) error {
	c := snapshot.Checkpoint()
	version := simVersion(c)
	got, want := newSimState(rank, world), newSimState(rank, world).set(version)
	state := got.shared()
	for old := rank; old < c.World || state != nil; old += world {
		if state == nil {
			state = shard.State{}
		}
		if old < c.World {
			state["own"] = shard.FromRank(old, shard.Slice(got.own[:]))
		}
		if err := snapshot.Load(ctx, state); err != nil {
			return fmt.Errorf("load: %w", err)
		}
		if state = nil; old < c.World && got.own[0] != int64(8*version+old) {
			s.failf("%s is version %d, and rank %d's shard is of version %d", c.ID, version, old, got.own[0]/8)
		}
	}
	if got.version != version || !slices.Equal(got.frozen, want.frozen) || !slices.Equal(got.weights, want.weights) || !slices.Equal(got.slow, want.slow) {
		s.failf("%s did not restore to the bytes that were saved, on rank %d of %d", c.ID, rank, world)
	}
	return nil
}
