package checkpoint

import (
	"context"
	"fmt"
	"maps"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
)

// Restored says what a restore loaded.
type Restored struct {
	Checkpoint
	// Skipped has the newer checkpoints that this restore found damaged, and the
	// newest sound one if that is archived. Tell somebody if there are any: the
	// job has gone further back than it should.
	Skipped []Checkpoint
	// Pending says that the save had not committed when it was chosen: see [Config.FastResume].
	// Its Committed time is then zero, and its StoredBytes and NaN mean nothing. [Job.Wait] takes its id.
	Pending bool
	// SpoolBytes, PeerBytes and StoreBytes say how much of the save this rank read from its
	// node's own disk, from other nodes, and from the store.
	SpoolBytes, PeerBytes, StoreBytes int64
	// Restarts counts the earlier jobs that have run since the save or a rollback, and have left
	// no newer one. If it keeps growing, the save itself may be what crashes the job.
	Restarts int
	// Metadata is what was given as [SaveOptions.Metadata].
	Metadata map[string]string
	// Unloaded has the saved names that no rank loaded, in order. The job's saves will lack
	// them: see [Config.KeepUnloaded] and [Config.StrictRestore].
	Unloaded []string
}

// Restore loads the latest checkpoint into state, whatever layout and world size
// it was saved with. It reads from the spool or from [Peers] where those have the bytes,
// and verifies every one. Every rank calls it, and it succeeds on all with the same
// checkpoint, or on none.
//
// Found is false only if the run has never had a checkpoint; state is then
// untouched. If a checkpoint is corrupt, it is marked damaged and all ranks fall
// back to the one before. If none is left, or the newest is being rehydrated,
// or the store cannot be reached, or the state does not match, that is an error.
//
// Restore first waits for this job's own saves to commit, so it sees the last of them.
// With [Config.FastResume], it may load a save of the last job that has yet to commit.
func (j *Job) Restore(ctx context.Context, state shard.State) (from Restored, found bool, err error) {
	from, found, err = j.RestoreFunc(ctx, func(ctx context.Context, s *Snapshot) error { return s.Load(ctx, state) })
	if err != nil || found {
		return from, found, err
	}
	// A field that cannot be kept should stop a new run now, and not at its first save.
	if err := place.CheckDescribed(state); err != nil {
		return Restored{}, false, fmt.Errorf("restore: %w", err)
	}
	j.session().Expect(state)
	return Restored{}, false, nil
}

// RestoreFunc is [Job.Restore] for a trainer that must see what was saved before
// it can say what to load. It calls load with the checkpoint, which is valid for
// that call, and again with an older one if any rank finds it corrupt. The function
// may load any number of states. A name counts as loaded if any rank has loaded any part of
// it, or any rank's value of it.
func (j *Job) RestoreFunc(ctx context.Context, load func(context.Context, *Snapshot) error) (from Restored, found bool, err error) {
	current, err := j.sessions.settled(ctx)
	if err != nil {
		return Restored{}, false, fmt.Errorf("restore: %w", err)
	}
	restored, err := current.Restore(ctx, func(ctx context.Context, cfg fetch.Config, at format.Location, row *catalog.Row) (*fetch.Fetcher, *object.Damage, error) {
		s := &Snapshot{checkpoint: describe(row)}
		defer s.closed.Store(true)
		err := s.open(ctx, cfg, at.Run)
		if err == nil {
			err = load(ctx, s)
		}
		// Damage that the snapshot saw counts, even if load hid the error or gave another.
		if damage := s.damage.Load(); damage != nil {
			return nil, damage, nil
		}
		return s.fetcher, nil, err
	})
	if err != nil {
		return Restored{}, false, fmt.Errorf("restore: %w", err)
	}
	if restored.Row == nil {
		return Restored{}, false, nil
	}
	from.Checkpoint, from.Pending, from.Restarts = describe(restored.Row), restored.Pending, restored.Restarts
	read := &restored.Fetcher.Read
	from.SpoolBytes, from.PeerBytes, from.StoreBytes = read.Spool.Load(), read.Peers.Load(), read.Store.Load()
	from.Metadata, from.Unloaded = maps.Clone(restored.Fetcher.Manifest.Metadata), restored.Unloaded
	for _, row := range restored.Skipped {
		from.Skipped = append(from.Skipped, describe(row))
	}
	return from, true, nil
}

// StartOver lets the job save without having restored. The run's checkpoints
// stay, subject to retention, and this job's become the latest. They begin a new
// history, whose best is kept and chosen whatever the old one scored.
func (j *Job) StartOver() { j.session().StartOver() }
