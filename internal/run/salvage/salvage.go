package salvage

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Salvager is one rank's part in a salvage. It is used once, by one goroutine.
type Salvager struct {
	Group    group.Group
	Catalog  *catalog.Catalog // as it was before the salvage
	Spool    *spool.Spool     // nil if this rank has none
	Uploader *upload.Uploader
	Logger   *slog.Logger
	// Command is for `cairn drain`, which runs on each node separately, as a group of one
	// rank. It uploads its shards even of a save that is still incomplete, since another
	// node may have the rest. Those shards borrow nothing, since another node may commit
	// meanwhile. It retries nothing, since a command can be run again.
	Command bool
	// SpoolKnown says that some rank's spool is one that the last job used.
	SpoolKnown bool
	// Planned, if it is set, is told of the bytes of state that are about to be uploaded.
	Planned func(bytes int64)

	planner planner // used only on rank 0
	task    Task    // the one that Run is working on
	// tried is set only in the background, where no try is the last and rank 0 ends the salvage
	// in the catalog. It is given the result of each try, and may replace it.
	tried func(Task, error) error
}

// Task is rank 0's message that says what to upload next.
type Task struct {
	Save       format.ID      `json:"save,omitzero"` // zero once the salvage is over
	MustCommit bool           `json:"keep,omitempty"`
	Uploads    []spooledShard `json:"sources,omitempty"`
	Report     Report         `json:"report,omitzero"` // set once the salvage is over
}

// result is a rank's message that says how its part of a task went.
type result struct {
	// Bad maps a shard's rank to the reason why this rank's file of it is bad.
	Bad map[int]*fault.Remote `json:"bad,omitempty"`
	// Failure is an error that says nothing against the save. It ends the salvage.
	Failure *fault.Remote `json:"failure,omitempty"`
}

// Plan is called on rank 0 only, with the holdings of each rank. It returns the first task.
func (s *Salvager) Plan(ctx context.Context, holdings [][]Holding) (Task, error) {
	cat := s.Catalog
	undrained := slices.ContainsFunc(cat.PendingLaunches(), func(job catalog.Ancestor) bool { return job.Undrained })
	s.planner = planner{
		store:            s.Group.Store,
		cat:              cat,
		retry:            s.retry,
		planned:          s.Planned,
		uploadIncomplete: s.Command,
		floor:            cat.SalvageFloor(),
		report:           Report{Unseen: undrained && !s.SpoolKnown && len(slices.Concat(holdings...)) == 0},
	}
	err := s.retry(ctx, func() (err error) {
		s.planner.leftovers, err = survey(ctx, s.Group.Store, cat, holdings)
		return err
	})
	return s.planner.nextTask(), err
}

// Run is called on every rank, with the task that Plan returned on rank 0. It returns the
// same report on all of them. After an error, only rank 0's says what had been done.
func (s *Salvager) Run(ctx context.Context, task Task) (Report, error) {
	conclude := func(results []result) (Task, error) { return s.conclude(ctx, results) }
	for n := 1; task.Save != (format.ID{}); n++ {
		s.task = task
		bad, failure := s.upload(ctx, task)
		// A rank that has failed still votes, so that the others hear why.
		next, err := group.Agree(ctx, s.Group, fmt.Sprintf("salvage-%d", n), result{bad, fault.ToRemote(failure)}, conclude)
		if err := cmp.Or(failure, err); err != nil {
			return s.planner.report, fmt.Errorf("save %s: %w", task.Save, err)
		}
		task = next
	}
	for _, id := range task.Report.Committed {
		s.Logger.Info("salvaged a save of the last job", "id", id)
	}
	return task.Report, nil
}

// RunInBackground is Run for a job that has resumed from a draft. It goes on trying through any
// error that somebody may mend, and at the end rank 0 settles whatever has not committed. Tried
// is told how each try ended, and returns that error or one that gives the file up.
func (s *Salvager) RunInBackground(ctx context.Context, task Task, tried func(Task, error) error) (Report, error) {
	s.tried, s.Group.Patience = tried, wait.Forever
	return s.Run(ctx, task)
}

// conclude runs on rank 0, and ends a round.
func (s *Salvager) conclude(ctx context.Context, results []result) (Task, error) {
	next, err := s.planner.conclude(ctx, results)
	if err != nil || next.Save != (format.ID{}) || s.tried == nil {
		return next, err
	}
	return next, s.retry(ctx, func() error {
		_, err := catalog.Update(ctx, s.Group.Store, func(c *catalog.Catalog) error {
			if err := c.CheckReached(s.Group.Term.Run, s.planner.floor); err != nil {
				return err
			}
			return c.Start(s.Group.Term)
		})
		return err
	})
}

// retry calls try until it succeeds, for as long as its error may go away. It logs the first
// such error.
func (s *Salvager) retry(ctx context.Context, try func() error) error {
	if s.Command {
		return try()
	}
	if s.tried != nil {
		return wait.Retry(ctx, wait.Forever, func() error { return s.tried(s.task, try()) })
	}
	warned := false
	return wait.Retry(ctx, wait.Patiently, func() error {
		err := try()
		if err != nil && !warned && fault.Classify(err) <= fault.Blocked && ctx.Err() == nil {
			warned = true
			s.Logger.Warn("failed to salvage a save of the last job; trying again", "error", err)
		}
		return err
	})
}
