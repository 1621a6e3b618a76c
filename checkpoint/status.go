package checkpoint

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/retention"
)

// Phase is how far a run's last launch has come.
type Phase string

// The phases. A job that has died stays in its phase: see [Liveness].
const (
	PhaseUnused  Phase = "unused" // nothing has ever been launched on the store
	PhaseForming Phase = "forming"
	PhaseRunning Phase = "running"
	PhaseClosed  Phase = "closed"
)

// Liveness says whether a job or a rank is alive, by the signs of life that ranks leave in the store.
type Liveness string

// The values of Liveness.
const (
	// LivenessUnknown is for a launch that leaves no signs of life, such as an import or a job
	// of the first release, and for a rank that has yet to leave one.
	LivenessUnknown Liveness = "unknown"
	// LivenessLive is for a rank that has been heard from in the last 75 seconds, and for a
	// job that has such a rank.
	LivenessLive Liveness = "live"
	// LivenessDead is for a rank that has been silent for longer, and for a job that has not
	// closed and has no rank left. A rank that is frozen, or cannot write to the store, looks
	// the same until it is back.
	LivenessDead Liveness = "dead"
	// LivenessClosed is for a rank that has closed or aborted, and for a job whose ranks all
	// have. Such a job is in [PhaseClosed] unless it may have left saves in the spools.
	LivenessClosed Liveness = "closed"
)

// JobStatus is what the store shows of a run's last launch.
type JobStatus struct {
	Generation int64
	Phase      Phase
	Liveness   Liveness
	Started    time.Time
	Policy     retention.Policy
	// LastCommit is the newest checkpoint, or nil.
	LastCommit *Checkpoint
	// Pending is the oldest save that is being uploaded, or zero.
	Pending ID
	// Salvaging says that the job has resumed from Pending, which is a save of an earlier job,
	// and commits that before any of its own: see [Config.FastResume].
	Salvaging bool
	// ProtectedStep, Protected and Unprotected are as in rank 0's [Stats], as of up to 10 seconds
	// before its last sign of life. Until it has told, and in [PhaseClosed], they go by the
	// latest checkpoint.
	ProtectedStep int64
	Protected     bool
	Unprotected   string
	// Owed says that an import or a copy has taken over from a dead job, whose uncommitted
	// saves, if it left any, are waiting for the next [Join] or for [Run.Drain].
	Owed bool
	// Refusal is the reason why a save was last refused, if no save has committed since.
	Refusal string
	Ranks   []RankStatus
}

// RankStatus is what the store shows of one rank.
type RankStatus struct {
	Rank     int
	Joined   bool
	Host     string
	Node     string // its failure domain, if it has [Peers]
	Liveness Liveness
	// Silence is the time since a live or a dead rank's last sign of life, by the store's
	// clock. A live rank leaves one at least every 30 seconds.
	Silence time.Duration
	// Behind says that the others are waiting for this rank to join, or to upload its
	// shard of the pending save.
	Behind bool
	// Error is the last error that the rank reported, if it has not recovered since.
	// Reports go through the store, so a rank that cannot reach it reports nothing.
	Error     string
	ErrorTime time.Time
}

// Status says how far the last launch has come, whether it is alive, and which of its ranks
// the others are waiting for. It answers the question "why is nothing committing?".
//
// If the store cannot tell the time (see [tier.Clock]), Status watches a job that has not
// closed: for up to 10 seconds if its rank 0 is alive, and for 75 if the job is dead. If the
// context's deadline is too near for that, the liveness is unknown.
func (r *Run) Status(ctx context.Context) (JobStatus, error) {
	cat, err := catalog.Load(ctx, r.store)
	if err != nil || cat.Generation == 0 {
		return JobStatus{Phase: PhaseUnused, Liveness: LivenessUnknown}, err
	}
	status := JobStatus{Generation: cat.Generation, Phase: Phase(cat.Phase), Started: cat.Launch.Started, Policy: cat.Policy}
	status.Liveness, status.Owed = LivenessUnknown, cat.Launch.Tool && cat.Owed != catalog.Owed{}
	if cat.Phase == catalog.Closed {
		status.Liveness = LivenessClosed
	}
	var last format.ID
	if len(cat.Rows) > 0 {
		last = cat.Rows[len(cat.Rows)-1].ID
		status.LastCommit = new(describe(&cat.Rows[len(cat.Rows)-1]))
	}
	if cat.Refusal.ID.After(last) {
		status.Refusal = cat.Refusal.Reason
	}
	if err := r.addProtection(ctx, cat, &status); err != nil || cat.Launch.Tool {
		return status, err
	}

	ids, err := catalog.ListSaves(ctx, r.store, cat.Run)
	if err != nil {
		return status, err
	}
	var stored map[int]int64
	ids = slices.DeleteFunc(ids, func(id format.ID) bool { return !cat.Pending(id) })
	status.Salvaging = cat.Salvaging()
	if spared := cat.Skip.Spared; status.Salvaging && len(spared) > 0 {
		status.Pending = ID(spared[len(spared)-1]) // Its shards are those of another job's ranks.
	} else if len(ids) > 0 && cat.Phase != catalog.Forming {
		status.Pending = ID(ids[0])
		stored, err = object.ListShards(ctx, r.store, cat.Locate(ids[0]))
		if err != nil {
			return status, err
		}
	}
	status.Ranks, err = rankStatuses(ctx, group.LastLaunch(r.store, cat), stored)
	if err == nil {
		err = r.addLiveness(ctx, cat, &status)
	}
	return status, err
}

func (r *Run) addProtection(ctx context.Context, cat *catalog.Catalog, status *JobStatus) error {
	if latest := cat.Latest(); latest != nil {
		status.ProtectedStep, status.Protected = latest.Step, true
	}
	if !cat.Busy() {
		return nil
	}
	bulletin, _, err := group.LastLaunch(r.store, cat).LoadBulletin(ctx, "")
	if err != nil || bulletin == nil {
		return err
	}
	status.Unprotected = bulletin.Protection.Unprotected
	if step := bulletin.Protection.Step; step != nil {
		status.ProtectedStep, status.Protected = *step, true
	}
	return nil
}

func (r *Run) addLiveness(ctx context.Context, cat *catalog.Catalog, status *JobStatus) error {
	if cat.Phase == catalog.Closed {
		for rank := range status.Ranks {
			status.Ranks[rank].Liveness = LivenessClosed
		}
		return nil
	}
	survey, err := pulse.Inspect(ctx, group.LastLaunch(r.store, cat), r.log)
	if err != nil {
		return err
	}
	status.Liveness = jobLiveness(survey)
	for rank := range status.Ranks {
		liveness, silence := survey.Rank(rank)
		status.Ranks[rank].Liveness, status.Ranks[rank].Silence = Liveness(liveness), silence
	}
	return nil
}

// jobLiveness is for a job whose catalog does not say that it has closed.
func jobLiveness(survey pulse.Survey) Liveness {
	if survey.AllLeft() {
		return LivenessClosed
	}
	return Liveness(survey.Job())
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
			if seat.Peering != nil {
				ranks[rank].Node = seat.Peering.Node
			}
			if report.Error != "" {
				ranks[rank].Error = report.Error
				ranks[rank].ErrorTime = report.Time
			}
			return err
		})
	}
	return ranks, reads.Wait()
}
