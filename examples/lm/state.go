package main

import (
	"context"
	"maps"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// state is all that a rank saves. The tags on its types describe it, through [shard.Of].
type state struct {
	Model *model // is the same on every rank
	Adam  adam   // is cut among the ranks
	Data  loader // has a cursor for each rank
}

func newState(rank, world int) *state {
	s := &state{Model: newModel(), Adam: newAdam(rank, world), Data: loader{Cursor: newCursor(nil, 3, rank, world)}}
	s.Model.randomise()
	return s
}

// load fills the state from a checkpoint of any world size. Cairn cuts the tensors anew by
// itself, but only the trainer knows what is to become of the ranks' cursors.
func (s *state) load(ctx context.Context, snapshot *checkpoint.Snapshot, rank, world int) error {
	if snapshot.Checkpoint().World == world {
		return snapshot.Load(ctx, shard.Of(s))
	}
	if err := snapshot.Load(ctx, s.shared()); err != nil {
		return err
	}
	old, err := loadCursors(ctx, snapshot)
	if err != nil {
		return err
	}
	s.Data.Cursor = inherit(old, rank, world)
	return nil
}

// shared describes the state without what is this rank's own.
func (s *state) shared() shard.State {
	values := shard.Of(s)
	maps.DeleteFunc(values, func(_ string, v shard.Value) bool { return v.Owner != shard.Shared })
	return values
}

// loadCursors returns the cursor of each rank that saved the checkpoint. They have the same
// names, so each takes a load of its own.
func loadCursors(ctx context.Context, snapshot *checkpoint.Snapshot) ([]cursor, error) {
	cursors := make([]cursor, snapshot.Checkpoint().World)
	for rank := range cursors {
		cursors[rank] = newCursor(nil, 0, 0, 1) // A restore does not allocate the generator.
		values := shard.Of(&cursors[rank]).Prefixed("Data.Cursor.")
		for name, v := range values {
			values[name] = shard.FromRank(rank, v)
		}
		if err := snapshot.Load(ctx, values); err != nil {
			return nil, err
		}
	}
	return cursors, nil
}
