package checkpoint

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/retention"
)

// Phase is how far a run's last launch has come.
type Phase string

// The phases. There are no heartbeats, so a job that died is still Running.
const (
	PhaseUnused  Phase = "unused" // nothing has ever been launched on the store
	PhaseForming Phase = "forming"
	PhaseRunning Phase = "running"
	PhaseClosed  Phase = "closed"
)

// JobStatus is what the store shows of a run's last launch.
type JobStatus struct {
	Generation int64
	Phase      Phase
	Started    time.Time
	Policy     retention.Policy
	// LastCommit is the newest checkpoint, or nil.
	LastCommit *Checkpoint
	// Pending is the oldest save that is being uploaded, or zero.
	Pending ID
	// Refusal is the reason why a save was last refused, if no save has committed since.
	Refusal string
	Ranks   []RankStatus
}

// RankStatus is what the store shows of one rank.
type RankStatus struct {
	Rank   int
	Joined bool
	Host   string
	// Behind says that the others are waiting for this rank to join, or to upload its
	// shard of the pending save.
	Behind bool
	// Error is the last error that the rank reported, if it has not recovered since.
	// Reports go through the store, so a rank that cannot reach it reports nothing.
	Error     string
	ErrorTime time.Time
}

// Status says how far the last launch has come, and which of its ranks the others are
// waiting for. It answers the question "why is nothing committing?".
func (r *Run) Status(ctx context.Context) (JobStatus, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil || cat.Generation == 0 {
		return JobStatus{Phase: PhaseUnused}, err
	}
	status := JobStatus{Generation: cat.Generation, Phase: Phase(cat.Phase), Started: cat.Launch.Started, Policy: cat.Policy}
	var last format.ID
	if len(cat.Rows) > 0 {
		last = cat.Rows[len(cat.Rows)-1].ID
		status.LastCommit = new(describe(&cat.Rows[len(cat.Rows)-1]))
	}
	if cat.Refusal.ID.After(last) {
		status.Refusal = cat.Refusal.Reason
	}
	if cat.Launch.Tool {
		return status, nil
	}

	ids, err := catalog.ListSaves(ctx, r.store, cat.Run)
	if err != nil {
		return status, err
	}
	var stored map[int]int64
	ids = slices.DeleteFunc(ids, cat.Settled)
	if len(ids) > 0 && cat.Phase != catalog.Forming {
		status.Pending = ID(ids[0])
		stored, err = object.ListShards(ctx, r.store, cat.Locate(ids[0]))
		if err != nil {
			return status, err
		}
	}
	status.Ranks, err = rankStatuses(ctx, group.Group{Store: r.store, Term: cat.Term(), World: cat.Launch.World}, stored)
	return status, err
}

// rankStatuses reads each rank's seat and last error. Stored has the sizes of the pending
// save's shards by rank, and is nil if there is no such save.
func rankStatuses(ctx context.Context, g group.Group, stored map[int]int64) ([]RankStatus, error) {
	reportOf, err := g.ErrorReports(ctx)
	if err != nil {
		return nil, err
	}
	ranks := make([]RankStatus, g.World)
	var reads errgroup.Group
	reads.SetLimit(object.Parallel)
	for rank := range ranks {
		reads.Go(func() error {
			g := g
			g.Rank = rank
			seat, joined, err := group.Read[join.Seat](ctx, g, g.VoteName(join.SeatRound))
			if err != nil {
				return err
			}
			report, err := reportOf(rank)
			ranks[rank] = RankStatus{Rank: rank, Joined: joined, Host: seat.Host, Behind: !joined || stored != nil && stored[rank] == 0}
			if report.Error != "" {
				ranks[rank].Error = report.Error
				ranks[rank].ErrorTime = report.Time
			}
			return err
		})
	}
	return ranks, reads.Wait()
}
