package salvage

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// planner is rank 0's part in a salvage. It works through the leftovers, gives out a task
// for each, and commits those that become whole.
type planner struct {
	store   tier.Store
	cat     *catalog.Catalog // as it was before the salvage
	retry   func(ctx context.Context, try func() error) error
	planned func(bytes int64) // may be nil
	// uploadIncomplete says to give out tasks even for leftovers that lack a shard.
	uploadIncomplete bool

	leftovers []*leftover // in the order in which to try them
	current   int         // the index of the leftover that is being tried
	floor     format.ID   // the catalog's floor, as raised by this salvage's commits
	report    Report
}

// nextTask moves on to the first leftover that is worth trying, which may be the current
// one, and returns its task. If there is none, it returns the task that ends the salvage.
func (p *planner) nextTask() Task {
	for ; p.current < len(p.leftovers); p.current++ {
		l := p.leftovers[p.current]
		if l.ID.After(p.floor) && !l.givenUp && (l.whyNotWhole() == nil || p.uploadIncomplete && l.world > 0) {
			return p.taskFor(l)
		}
	}
	return Task{Report: p.reportAbove(p.floor)}
}

// reportAbove returns the report of a salvage whose newest commit is the given one.
func (p *planner) reportAbove(newest format.ID) Report {
	report := p.report
	for _, l := range p.leftovers {
		problem := l.whyNotWhole()
		switch {
		case problem == nil && l.problem == nil && l.givenUp:
			problem = errors.New("it was dropped from the spool for newer saves")
		case problem == nil:
			problem = l.problem
		case l.problem != nil && !errors.Is(l.problem, fault.ErrIncomplete):
			problem = fmt.Errorf("%w: %w", problem, l.problem)
		}
		if problem != nil && (l.MustCommit || l.ID.After(newest)) {
			report.Left = append(report.Left, fmt.Sprintf("save %s: %s", l.ID, fault.ShortText(problem)))
		}
	}
	return report
}

// taskFor asks the first holder of each shard that the store lacks to upload it.
func (p *planner) taskFor(l *leftover) Task {
	task := Task{Save: l.ID, MustCommit: l.MustCommit, Uploads: l.uploads()}
	for _, file := range task.Uploads {
		if p.planned != nil {
			p.planned(file.size)
		}
	}
	return task
}

// conclude takes in every rank's result for the current task, tries to commit the leftover
// if the uploads went well, and returns the next task.
func (p *planner) conclude(ctx context.Context, results []result) (Task, error) {
	bad := map[int]*fault.Remote{}
	for rank, r := range results {
		if r.Failure != nil {
			return Task{}, fmt.Errorf("rank %d: %w", rank, r.Failure)
		}
		maps.Copy(bad, r.Bad)
	}
	l := p.leftovers[p.current]
	p.recordUploads(l, bad)
	if l.problem != nil {
		return p.nextTask(), nil // for the same leftover, if the bad shards have other holders
	}

	req := commit.Request{ID: l.ID, World: l.world, Floor: p.floor}
	l.problem = p.retry(ctx, func() error { return p.committer(l).Commit(ctx, req) })
	if l.problem == nil {
		p.floor = l.ID
		p.report.Committed = append(p.report.Committed, l.ID)
	} else if fault.Classify(l.problem) != fault.BadSave {
		return Task{}, l.problem
	}
	p.current++
	return p.nextTask(), nil
}

func (p *planner) committer(l *leftover) *commit.Committer {
	return &commit.Committer{Store: p.store, Term: p.cat.Term(), SavedIn: p.cat.TermOf(l.ID.Generation)}
}

// recordUploads notes which of a leftover's shards are now stored. It forgets each file
// that was bad, and makes the reasons the leftover's problem.
func (p *planner) recordUploads(l *leftover, bad map[int]*fault.Remote) {
	l.problem = nil
	for rank, files := range l.spooled {
		if why := bad[rank]; why != nil {
			l.spooled[rank] = files[1:]
			l.problem = errors.Join(l.problem, why)
		} else if len(files) > 0 {
			l.spooled[rank] = nil
			l.stored[rank] = max(l.stored[rank], 1)
			p.report.Shards++
		}
	}
}
