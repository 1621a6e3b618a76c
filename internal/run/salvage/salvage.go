// Package salvage commits what the last job left in the spools and the store.
//
// Rank 0 works through the leftovers in the order of [order.Rescue]. For each, it
// names a holder of every shard that the store lacks, the holders upload, and it
// commits. A save is passed over only if it is incomplete or itself bad. Any other
// failure ends the salvage with an error, and leaves every save as it was.
package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Salvager is one rank's part in a salvage. A command is a group of one rank.
type Salvager struct {
	Group    group.Group
	Catalog  *catalog.Catalog // as it was before the salvage
	Spool    *spool.Spool     // or nil
	Uploader *upload.Uploader
	Logger   *slog.Logger
	// Command is for one node of several, which take turns. Its shards are uploaded
	// even if the save is still incomplete, and borrow nothing, since another node
	// may commit meanwhile. Nothing is tried twice, as a command can be run again.
	Command bool
	// Planned, if set, is told of the bytes of state that are about to be uploaded.
	Planned func(bytes int64)

	// These are rank 0's.
	leftovers []*leftover
	current   int
	committer commit.Committer
	floor     format.ID // the catalog's, with what has been salvaged so far
	report    Report
}

// Report is what a salvage did.
type Report struct {
	Shards    int         `json:"shards,omitempty"`    // of the spools, that are now stored
	Committed []format.ID `json:"committed,omitempty"` // oldest first
	// Left says, of each save that was newer than those or had to be kept, why it did
	// not commit.
	Left []string `json:"left,omitempty"`
	// Unseen says that the last job may have left saves in spools that no rank has.
	Unseen bool `json:"unseen,omitempty"`
}

// Losses says what the salvage may have cost, a sentence for each thing.
func (r Report) Losses() []string {
	if !r.Unseen {
		return r.Left
	}
	return append(slices.Clone(r.Left), "the last job did not close, and none of this job's spools has any of its files: "+
		"whatever it had not uploaded is lost; if its nodes are still there, this job's Spool is not the one that it had")
}

// Task is rank 0's word on what to upload next.
type Task struct {
	Save    format.ID `json:"save,omitzero"` // zero once the salvage is over
	Sources []source  `json:"sources,omitempty"`
	Report  Report    `json:"report,omitzero"` // once it is over
}

// result is how a rank's part of a task went.
type result struct {
	Bad     map[int]*fault.Remote `json:"bad,omitempty"` // the copies that are, by the shard's rank
	Failure *fault.Remote         `json:"failure,omitempty"`
}

func (s *Salvager) retry(ctx context.Context, try func() error) error {
	if s.Command {
		return try()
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

// Plan is rank 0's start, from each rank's holdings. It returns the first task.
func (s *Salvager) Plan(ctx context.Context, holdings [][]Holding) (Task, error) {
	cat := s.Catalog
	s.committer = commit.Committer{Store: s.Group.Store, Term: cat.Term(), SavedIn: cat.LastRunning()}
	s.floor = cat.Floor
	s.report.Unseen = cat.Undrained() && len(slices.Concat(holdings...)) == 0
	err := s.retry(ctx, func() (err error) {
		s.leftovers, err = survey(ctx, s.Group.Store, cat, holdings)
		return err
	})
	return s.advance(), err
}

// Run is every rank's part, from the first task on.
func (s *Salvager) Run(ctx context.Context, task Task) (Report, error) {
	for n := 1; task.Save != (format.ID{}); n++ {
		bad, failure := s.send(ctx, task)
		next, err := group.Agree(ctx, s.Group, fmt.Sprintf("salvage-%d", n), result{bad, fault.ToRemote(failure)},
			func(results []result) (Task, error) { return s.judge(ctx, results) })
		if err = cmp.Or(failure, err); err != nil {
			return s.report, fmt.Errorf("save %s: %w", task.Save, err)
		}
		task = next
	}
	for _, id := range task.Report.Committed {
		s.Logger.Info("salvaged a save of the last job", "id", id)
	}
	return task.Report, nil
}

// send uploads this rank's part of a task.
func (s *Salvager) send(ctx context.Context, task Task) (bad map[int]*fault.Remote, err error) {
	bad = map[int]*fault.Remote{}
	for _, from := range task.Sources {
		if from.Holder != s.Group.Rank {
			continue
		}
		err := s.retry(ctx, func() error { return s.sendShard(ctx, from, task.Save) })
		if fault.Classify(err) == fault.BadSave {
			s.Logger.Warn("a copy of a leftover shard is bad", "id", task.Save, "shard", from.Rank, "error", err)
			bad[from.Rank] = fault.ToRemote(err)
		} else if err != nil {
			return nil, err
		}
	}
	return bad, nil
}

// sendShard tries each of this node's files of a shard. There are several only if
// somebody has copied them here.
func (s *Salvager) sendShard(ctx context.Context, from source, as format.ID) error {
	files, err := s.Spool.Leftovers(s.Catalog)
	if err != nil {
		return err
	}
	var base *catalog.Catalog
	if !s.Command {
		if base, err = catalog.Load(ctx, s.Group.Store); err != nil {
			return err
		}
	}
	err = fmt.Errorf("%w: the shard of rank %d has gone from the spool", fault.ErrIncomplete, from.Rank)
	for _, f := range files {
		if f.ID == from.File && f.Rank == from.Rank && fault.Classify(err) == fault.BadSave {
			err = s.Uploader.UploadSpooled(ctx, s.Spool, f, as, base)
		}
	}
	return err
}

// advance moves on to the first leftover that is worth trying, and returns its
// uploads. If there is none, it returns the report.
func (s *Salvager) advance() Task {
	for ; s.current < len(s.leftovers); s.current++ {
		l := s.leftovers[s.current]
		missing := l.missing()
		if l.world == 0 {
			l.problem = errors.New("no sound shard of it is left")
		} else if missing != nil {
			l.problem = errors.Join(fmt.Errorf("%w: %s lacks %s", fault.ErrIncomplete, l.ID, missing.Named()), l.problem)
		}
		if l.ID.After(s.floor) && l.world > 0 && (missing == nil || s.Command) {
			return s.uploadsOf(l)
		}
	}
	for _, l := range s.leftovers {
		if l.problem != nil && (l.Keep || l.ID.After(s.floor)) {
			s.report.Left = append(s.report.Left, fmt.Sprintf("save %s: %s", l.ID, fault.ShortText(l.problem)))
		}
	}
	return Task{Report: s.report}
}

func (s *Salvager) uploadsOf(l *leftover) Task {
	task := Task{Save: l.ID}
	for _, rank := range slices.Sorted(maps.Keys(l.sources)) {
		if sources := l.sources[rank]; len(sources) > 0 && !l.stored[rank] {
			task.Sources = append(task.Sources, sources[0])
			if s.Planned != nil {
				s.Planned(sources[0].size)
			}
		}
	}
	return task
}

// judge takes in the results of the current task, and returns the next.
func (s *Salvager) judge(ctx context.Context, results []result) (Task, error) {
	l := s.leftovers[s.current]
	bad := map[int]*fault.Remote{}
	for rank, r := range results {
		if r.Failure != nil {
			return Task{}, fmt.Errorf("rank %d: %w", rank, r.Failure)
		}
		maps.Copy(bad, r.Bad)
	}
	l.problem = nil
	for rank, sources := range l.sources {
		if why := bad[rank]; why != nil {
			l.sources[rank], l.problem = sources[1:], errors.Join(l.problem, why)
		} else if len(sources) > 0 {
			l.sources[rank], l.stored[rank] = nil, true
			s.report.Shards++
		}
	}
	if l.problem != nil {
		return s.advance(), nil // to the next holders, if there are any
	}

	l.problem = s.retry(ctx, func() error { return s.committer.Commit(ctx, commit.Request{ID: l.ID, World: l.world, Floor: s.floor}) })
	if l.problem == nil {
		s.floor = l.ID
		s.report.Committed = append(s.report.Committed, l.ID)
	} else if fault.Classify(l.problem) != fault.BadSave {
		return Task{}, l.problem
	}
	s.current++
	return s.advance(), nil
}
